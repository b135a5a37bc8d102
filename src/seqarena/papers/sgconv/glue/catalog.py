"""The nine GLUE tasks."""

from seqarena.datasets.entry import DataSet, DataSetPart, Download, on_hub, shards

# Each task's folder, and the rows of each of its files. The test files have no labels.
TASKS: dict[str, tuple[str, dict[str, int]]] = {
    "cola": ("CoLA", {"train": 8_551, "dev": 1_043, "test": 1_063}),
    "sst2": ("SST-2", {"train": 67_349, "dev": 872, "test": 1_821}),
    "mrpc": ("MRPC", {"train": 3_668, "dev": 408, "test": 1_725}),
    "stsb": ("STS-B", {"train": 5_749, "dev": 1_500, "test": 1_379}),
    "qqp": ("QQP", {"train": 363_846, "dev": 40_430, "test": 390_965}),
    "mnli": (
        "MNLI",
        {
            "train": 392_702,
            "dev_matched": 9_815,
            "dev_mismatched": 9_832,
            "test_matched": 9_796,
            "test_mismatched": 9_847,
        },
    ),
    "qnli": ("QNLI", {"train": 104_743, "dev": 5_463, "test": 5_463}),
    "rte": ("RTE", {"train": 2_490, "dev": 277, "test": 3_000}),
    "wnli": ("WNLI", {"train": 635, "dev": 71, "test": 146}),
}
_FINGERPRINTS = {
    "cola": {"train": "f051d86e7bf03d78", "dev": "37feef1726505006", "test": "fc5cc890e6a69558"},
    "sst2": {"train": "a6c5c08e918dcc4d", "dev": "caefff5003d5f8b7", "test": "2dfd5672dd6022f2"},
    "mrpc": {"train": "10f099fce7a440e5", "dev": "2cb0bd9139bf1892", "test": "4c480c4eeac879a7"},
    "stsb": {"train": "96530bdce3ce19db", "dev": "59a15ecdcfda8195", "test": "19c7295aff7abd9f"},
    "qnli": {"dev": "d1ba32c4a2171e72", "test": "6deb9d53e39e4887"},
    "rte": {"train": "f990bef5cbbfcbcd", "dev": "a1f7d9f610b6cdea", "test": "da4471caa3bf0776"},
    "wnli": {"train": "e805dad51208c038", "dev": "37f7334c799866d1", "test": "d14a1debe4205277"},
}
_HOST = "https://dl.fbaipublicfiles.com"
_ARCHIVES = {
    "cola": ("CoLA.zip", "f212fcd832b8f7b435fb991f101abf89f96b933ab400603bf198960dfc32cbff", 376_971),
    "sst2": ("SST-2.zip", "d67e16fb55739c1b32cdce9877596db1c127dc322d93c082281f64057c16deaa", 7_439_277),
    "stsb": ("STS-B.zip", "e60a6393de5a8b5b9bac5020a1554b54e3691f9d600b775bd131e613ac179c85", 802_872),
    "qqp": ("QQP-clean.zip", None, None),
    "mnli": ("MNLI.zip", "e7c1d896d26ed6caf700110645df426cc2d8ebf02a5ab743d5a5c68ac1c83633", 312_783_507),
    "qnli": ("QNLIv2.zip", "e634e78627a29adaecd4f955359b22bf5e70f2cbd93b493f2d624138a0c0e5f5", 10_627_589),
    "rte": ("RTE.zip", "6bf86de103ecd335f3441bd43574d23fef87ecc695977a63b82d5efb206556ee", 697_150),
    "wnli": ("WNLI.zip", "ae0e8e4d16f4d46d4a0a566ec7ecceccfd3fbfaa4a7a4b4e02848c0f2561ac46", 28_999),
}
_HUB_REVISION = "bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c"
_HUB_FILES = {
    ("cola", "train"): ("2e7538afa2000e63f5343f16a758d75c452661a384208399d2035cd2fce45c33", 251_124),
    ("cola", "dev"): ("c14b7219a7d9f9fe3dd291fd000f6623ee413805eb108c9c49578ed50873e4ba", 37_551),
    ("sst2", "train"): ("66a253e67968acfabcbe49dbe9da964b42ac1c851c40ab760e8c8942efdb3229", 3_110_468),
    ("sst2", "dev"): ("a1371f3b3a7b0bcefa8388799a9359dc3ce76c349cc0079507a7991364fd2a9b", 72_819),
    ("mrpc", "train"): ("61fd41301e0e244b0420c4350a170c8e7cf64740335fc875a4af2d79af0df0af", 649_281),
    ("mrpc", "dev"): ("33c007dbf5bfa8463d87a13e6226df8c0fcf2596c2cd39d0f3bb79754e00f50f", 75_678),
    ("stsb", "train"): ("bbd93bbb988fd18437e02185fe3b2bd9a18350376c392e7820de9df1b247ed1f", 502_065),
    ("stsb", "dev"): ("152de7cf1fa34ee4df1c243bd209b02ade21a1d5c4fb3b7da5240f78e4000aa9", 150_622),
    ("qqp", "train"): ("4d6f02e643f7c36e9a4f7d4971a5ee9bd74063a319452fe6c87850c739774cd7", 33_558_839),
    ("qqp", "dev"): ("efd86a539c412d74874ee451573d7bd142f56c47fe36de033b9f367d8bb0fa71", 3_729_274),
    ("mnli", "train"): ("49a4a5508b89b8fed2c6e81d2c47d00f4759050a7048c6cc5d95d31122ced3c1", 52_224_361),
    ("mnli", "dev_matched"): ("7f918c09d9c35446b8e8f06a5672f8ab704e2897fecbf52e2e154141f3d7c421", 1_214_936),
    ("mnli", "dev_mismatched"): ("04aba92823a954be36fe1b69b61eed334c9eb1009daba0dd79f69d77b87c535c", 1_251_152),
    ("qnli", "train"): ("ebc7cb70a5bbde0b0336c3d51f31bb4df4673e908e8874b090b52169b1365c6c", 17_528_917),
    ("qnli", "dev"): ("e69311b81dc65589286091d9905a27617a90436dd215c7a59832fa8f4f336169", 872_062),
    ("rte", "train"): ("a6252ab17015d718f6de1effe0980f7b158df63e3d16207cd8bd396b608e5147", 583_976),
    ("rte", "dev"): ("fb2aa2e04f551133ba663617a15ae133dc22b0f6a969bc0629b5ea6003ee9cf8", 69_020),
    ("wnli", "train"): ("40f4c0c60db68addeda8e9cbe25e6344cd99d5bbb80125535994a9a3141ee0a9", 38_835),
    ("wnli", "dev"): ("880037e45e03df868d5799ca21dc03f3a6378f0adf3c01c7bfc46b94fa61f1cb", 11_067),
}
# MRPC has no archive: its development set is the rows of the corpus's training file that a list names.
_MRPC_FILES = {
    "senteval/senteval_data/msr_paraphrase_train.txt": (
        "60a9b09084528f0673eedee2b69cb941920f0b8cd0eeccefc464a98768457f89",
        1_047_044,
    ),
    "senteval/senteval_data/msr_paraphrase_test.txt": (
        "a04e271090879aaba6423d65b94950c089298587d9c084bf9cd7439bd785f784",
        441_275,
    ),
    "glue/data/mrpc_dev_ids.tsv": ("971d7767d81b997fd9060ade0ec23c4fc31cbb226a55d1bd4a1bac474eb81dc7", 6_222),
}
_MRPC_LABELLED = ("MRPC/msr_paraphrase_train.txt", "MRPC/mrpc_dev_ids.tsv|MRPC/dev_ids.tsv")
_MRPC_FORMS = {"train": _MRPC_LABELLED, "dev": _MRPC_LABELLED, "test": ("MRPC/msr_paraphrase_test.txt",)}


def _table(task: str, split: str) -> str:
    return f"{TASKS[task][0]}/{split}.tsv"


def _parquet(task: str, split: str) -> str:
    return shards(task, split.replace("dev", "validation"))[0]


def _hub_copy(task: str, split: str) -> Download:
    checksum, size = _HUB_FILES.get((task, split), (None, None))
    return on_hub("nyu-mll/glue", _parquet(task, split), checksum, size, _HUB_REVISION)


def _part(task: str, split: str) -> DataSetPart:
    corpus = (_MRPC_FORMS[split],) if task == "mrpc" else ()
    table = _table(task, split)
    forms = ((table,), *corpus, (_parquet(task, split),), (f"subsets/{table}",))
    content = _FINGERPRINTS.get(task, {}).get(split)
    return DataSetPart(forms, TASKS[task][1][split], "examples", content, optional=split.startswith("test"))


# The server wants MNLI's model to answer these too.
_DIAGNOSTIC = DataSetPart(
    (("AX.tsv|diagnostic/diagnostic.tsv",), shards("ax", "test")), 1_104, "examples", optional=True
)
_SPLITS = [(task, split) for task, (_, splits) in TASKS.items() for split in splits]
GLUE = DataSet(
    name="glue",
    folder="glue",
    subfolders=("glue_data",),
    licence="Each task keeps its own terms",
    citation="Wang et al. (2019), GLUE: a multi-task benchmark and analysis platform; and each task's authors",
    tasks={f"glue-{task}": f"{task}/" for task in TASKS},
    reader="papers.sgconv.glue.reader:load_glue",
    parts={f"{task}/{split}": _part(task, split) for task, split in _SPLITS} | {"mnli/test_ax": _DIAGNOSTIC},
    samples=tuple(f"subsets/{_table(task, split)}" for task, split in _SPLITS),
    downloads=(
        *(
            Download(
                file,
                (f"{_HOST}/glue/data/{file}",),
                checksum,
                size,
                holds=tuple(_table(task, split) for split in TASKS[task][1]),
            )
            for task, (file, checksum, size) in _ARCHIVES.items()
        ),
        *(
            Download(f"MRPC/{path.rpartition('/')[2]}", (f"{_HOST}/{path}",), checksum, size)
            for path, (checksum, size) in _MRPC_FILES.items()
        ),
        Download("AX.tsv", (f"{_HOST}/glue/data/AX.tsv",)),
        *(_hub_copy(task, split) for task, split in [*_SPLITS, ("ax", "test")]),
    ),
)
