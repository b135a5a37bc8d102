"""Long Range Arena, IMDb and GLUE."""

from seqarena.datasets.catalogue.entry import DataSet, Download, Part, on_hub, shards

_LISTOPS = {f"listops/{split}": f"listops-1000/basic_{split}.tsv" for split in ("train", "val", "test")}
_RETRIEVAL = {f"retrieval/{split}": f"tsv_data/new_aan_pairs.{split}.tsv" for split in ("train", "eval", "test")}
_LRA_TABLES = _LISTOPS | _RETRIEVAL
_LRA_ROWS = (96_000, 2_000, 2_000, 147_086, 18_090, 17_437)
LRA = DataSet(
    name="lra",
    folder="lra",
    subfolders=("lra_release", "lra_release/lra_release"),
    licence="Not stated for the data",
    citation="Tay et al. (2021), Long Range Arena: a benchmark for efficient Transformers",
    tasks={
        "lra-listops": "listops/",
        "lra-retrieval": "retrieval/",
        "lra-pathfinder": "pathfinder32",
        "lra-pathx": "pathfinder128",
    },
    parts={
        **{
            part: Part(((file,),), rows, "examples")
            for (part, file), rows in zip(_LRA_TABLES.items(), _LRA_ROWS, strict=True)
        },
        **{
            folder: Part(((f"{folder}/curv_contour_length_14/",), ("lra_release.gz",)), 200_000, "images")
            for folder in ("pathfinder32", "pathfinder128")
        },
    },
    downloads=(
        Download(
            "lra_release.gz",
            ("https://storage.googleapis.com/long-range-arena/lra_release.gz",),
            holds=tuple(_LRA_TABLES.values()),
        ),
    ),
)

IMDB = DataSet(
    name="imdb",
    folder="imdb",
    licence="Not stated; citation requested",
    citation="Maas et al. (2011), Learning word vectors for sentiment analysis",
    tasks={"lra-text": ""},
    parts={
        split: Part(
            ((f"aclImdb/{split}/",), ("aclImdb_v1.tar.gz",), ("aclImdb_labeled.tar.gz",), shards("plain_text", split)),
            25_000,
            "reviews",
        )
        for split in ("train", "test")
    },
    downloads=(
        Download(
            "aclImdb_v1.tar.gz",
            ("http://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",),
            "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
            84_125_825,
        ),
        *(on_hub("stanfordnlp/imdb", *shards("plain_text", split)) for split in ("train", "test")),
    ),
)

# Each task's folder, and the rows of each of its files where they are known. The test files have no labels.
_GLUE_TASKS: dict[str, tuple[str, dict[str, int | None]]] = {
    "cola": ("CoLA", {"train": 8_551, "dev": 1_043, "test": 1_063}),
    "sst2": ("SST-2", {"train": 67_349, "dev": 872, "test": 1_821}),
    "mrpc": ("MRPC", {"train": 3_668, "dev": 408, "test": 1_725}),
    "stsb": ("STS-B", {"train": 5_749, "dev": 1_500, "test": 1_379}),
    "qqp": ("QQP", {"train": 363_846, "dev": 40_430, "test": None}),
    "mnli": (
        "MNLI",
        {
            "train": 392_702,
            "dev_matched": 9_815,
            "dev_mismatched": 9_832,
            "test_matched": None,
            "test_mismatched": None,
        },
    ),
    "qnli": ("QNLI", {"train": 104_743, "dev": 5_463, "test": 5_463}),
    "rte": ("RTE", {"train": 2_490, "dev": 277, "test": 3_000}),
    "wnli": ("WNLI", {"train": 635, "dev": 71, "test": 146}),
}
_GLUE_HOST = "https://dl.fbaipublicfiles.com"
_GLUE_ARCHIVES = {
    "cola": ("CoLA.zip", "f212fcd832b8f7b435fb991f101abf89f96b933ab400603bf198960dfc32cbff", 376_971),
    "sst2": ("SST-2.zip", "d67e16fb55739c1b32cdce9877596db1c127dc322d93c082281f64057c16deaa", 7_439_277),
    "stsb": ("STS-B.zip", "e60a6393de5a8b5b9bac5020a1554b54e3691f9d600b775bd131e613ac179c85", 802_872),
    "qqp": ("QQP-clean.zip", None, None),
    "mnli": ("MNLI.zip", "e7c1d896d26ed6caf700110645df426cc2d8ebf02a5ab743d5a5c68ac1c83633", 312_783_507),
    "qnli": ("QNLIv2.zip", "e634e78627a29adaecd4f955359b22bf5e70f2cbd93b493f2d624138a0c0e5f5", 10_627_589),
    "rte": ("RTE.zip", "6bf86de103ecd335f3441bd43574d23fef87ecc695977a63b82d5efb206556ee", 697_150),
    "wnli": ("WNLI.zip", "ae0e8e4d16f4d46d4a0a566ec7ecceccfd3fbfaa4a7a4b4e02848c0f2561ac46", 28_999),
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


def _glue_table(task: str, split: str) -> str:
    return f"{_GLUE_TASKS[task][0]}/{split}.tsv"


def _glue_parquet(task: str, split: str) -> str:
    return shards(task, split.replace("dev", "validation"))[0]


def _glue_part(task: str, split: str) -> Part:
    corpus = (_MRPC_FORMS[split],) if task == "mrpc" else ()
    table = _glue_table(task, split)
    forms = ((table,), *corpus, (_glue_parquet(task, split),), (f"subsets/{table}",))
    return Part(forms, _GLUE_TASKS[task][1][split], "examples", optional=split.startswith("test"))


_GLUE_SPLITS = [(task, split) for task, (_, splits) in _GLUE_TASKS.items() for split in splits]
GLUE = DataSet(
    name="glue",
    folder="glue",
    subfolders=("glue_data",),
    licence="Each task keeps its own terms",
    citation="Wang et al. (2019), GLUE: a multi-task benchmark and analysis platform; and each task's authors",
    tasks={f"glue-{task}": f"{task}/" for task in _GLUE_TASKS},
    parts={f"{task}/{split}": _glue_part(task, split) for task, split in _GLUE_SPLITS},
    samples=tuple(f"subsets/{_glue_table(task, split)}" for task, split in _GLUE_SPLITS),
    downloads=(
        *(
            Download(
                file,
                (f"{_GLUE_HOST}/glue/data/{file}",),
                checksum,
                size,
                holds=tuple(_glue_table(task, split) for split in _GLUE_TASKS[task][1]),
            )
            for task, (file, checksum, size) in _GLUE_ARCHIVES.items()
        ),
        *(
            Download(f"MRPC/{path.rpartition('/')[2]}", (f"{_GLUE_HOST}/{path}",), checksum, size)
            for path, (checksum, size) in _MRPC_FILES.items()
        ),
        *(on_hub("nyu-mll/glue", _glue_parquet(task, split)) for task, split in _GLUE_SPLITS),
    ),
)
