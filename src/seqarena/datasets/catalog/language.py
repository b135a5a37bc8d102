"""Language-modelling corpora."""

from seqarena.datasets.catalog.entry import DataSet, DataSetPart, Download, on_hub, shards

_PTB_HOSTS = tuple(
    f"https://raw.githubusercontent.com/{owner}/lstm/master/data/" for owner in ("wojzaremba", "tomsercu")
)
PTB = DataSet(
    name="ptb",
    folder="ptb",
    subfolders=("simple-examples/data", "data"),
    licence="Not stated; the underlying treebank is LDC material",
    citation="Marcus, Santorini and Marcinkiewicz (1993), the Penn Treebank, as prepared by Mikolov et al. (2010)",
    tasks={"ptb-word": "word/", "ptb-char": "char/"},
    parts={
        "word/train": DataSetPart((("ptb.train.txt",),), 929_589, "tokens", "fcea919f6cf83f35"),
        "word/valid": DataSetPart((("ptb.valid.txt",),), 73_760, "tokens", "c9fe6985fe0d4ccb"),
        "word/test": DataSetPart((("ptb.test.txt",),), 82_430, "tokens", "dd65dff31e70846b"),
        # The character files spell out the word files, so either will do.
        "char/train": DataSetPart(
            (("ptb.char.train.txt",), ("ptb.train.txt",)), 5_017_482, "characters", "5145926136ee9aef"
        ),
        "char/valid": DataSetPart(
            (("ptb.char.valid.txt",), ("ptb.valid.txt",)), 393_042, "characters", "fadf6277290823f8"
        ),
        "char/test": DataSetPart(
            (("ptb.char.test.txt",), ("ptb.test.txt",)), 442_423, "characters", "c2f8c16a611595d3"
        ),
    },
    downloads=(
        *(
            Download(file, tuple(host + file for host in _PTB_HOSTS), checksum, size)
            for file, checksum, size in (
                ("ptb.train.txt", "f26c4b92c5fdc7b3f8c7cdcb991d8420", 5_101_618),
                ("ptb.valid.txt", "aa0affc06ff7c36e977d7cd49e3839bf", 399_782),
                ("ptb.test.txt", "8b80168b89c18661a38ef683c0dc3721", 449_945),
            )
        ),
        Download(
            "simple-examples.tgz",
            ("http://www.fit.vutbr.cz/~imikolov/rnnlm/simple-examples.tgz",),
            "30177ea32e27c525793142b6bf2c8e2d",
            34_869_662,
            holds=tuple(f"ptb.{kind}{split}.txt" for kind in ("", "char.") for split in ("train", "valid", "test")),
        ),
    ),
)

_WIKI_TRAIN, _WIKI_VALID, _WIKI_TEST = (
    shards("wikitext-103-v1", split, count) for split, count in (("train", 2), ("validation", 1), ("test", 1))
)
_WIKI_CHECKSUMS = (
    "c2ecca8c3250e79518e45d125f3a9a757d8014f6b2d8435c602be87c1f79ec3b",
    "720f2503551f33c25bb822aad74d699fee4d5331a7373d0c262f1bfb01354fcf",
    "a586125adab06f115018c43507ac267ea70850ce6218cbb96e08bb3b4db0899b",
    "abdfc9f83b1103b502924072460d4c92f277c9b49c313cef3e48cfcf7428e125",
)
WIKITEXT_103 = DataSet(
    name="wikitext-103",
    folder="wikitext-103",
    subfolders=("wikitext-103", "wikitext-103-v1", "wikitext-103-v1/wikitext-103"),
    licence="CC BY-SA",
    citation="Merity, Xiong, Bradbury and Socher (2016), Pointer sentinel mixture models",
    tasks={"wikitext-103": ""},
    parts={
        "train": DataSetPart((("wiki.train.tokens",), _WIKI_TRAIN), 103_227_021, "tokens"),
        # WikiText-2's files have these names and counts too; only the fingerprints tell them apart.
        "valid": DataSetPart((("wiki.valid.tokens",), _WIKI_VALID), 217_646, "tokens", "9aee9f52d6e77de6"),
        "test": DataSetPart((("wiki.test.tokens",), _WIKI_TEST), 245_569, "tokens", "56db52eb157b1ab5"),
    },
    downloads=(
        Download(
            "wikitext-103-v1.zip",
            (
                "https://wikitext.smerity.com/wikitext-103-v1.zip",
                "https://s3.amazonaws.com/research.metamind.io/wikitext/wikitext-103-v1.zip",
            ),
            "242ba0f20b329cfdf1ccc61e9e9e5b59becf189db7f7a81cd2a0e2fc31539590",
            190_229_076,
            holds=("wiki.train.tokens", "wiki.valid.tokens", "wiki.test.tokens"),
        ),
        *(
            on_hub("Salesforce/wikitext", file, checksum)
            for file, checksum in zip(_WIKI_TRAIN + _WIKI_VALID + _WIKI_TEST, _WIKI_CHECKSUMS, strict=True)
        ),
    ),
)

TEXT8 = DataSet(
    name="text8",
    folder="text8",
    licence="Wikipedia's text: GFDL and CC BY-SA",
    citation="Matt Mahoney, Large text compression benchmark; text by Wikipedia's contributors",
    tasks={"text8": ""},
    parts={
        split: DataSetPart(
            (("text8|text8.txt",), (f"data/{on_the_hub}-*.parquet",), ("text8_head.txt",)), count, "characters"
        )
        for split, on_the_hub, count in (
            ("train", "train", 90_000_000),
            ("valid", "validation", 5_000_000),
            ("test", "test", 5_000_000),
        )
    },
    samples=("text8_head.txt",),
    downloads=(
        Download(
            "text8.zip",
            ("https://mattmahoney.net/dc/text8.zip", "https://data.deepai.org/text8.zip"),
            "f26f94c5209bc6159618bad4a559ff81",
            31_344_016,
            holds=("text8",),
        ),
    ),
)

_NOVELS, _DEVELOPMENT, _TEST = (
    shards("plain_text", split, count) for split, count in (("train", 2), ("validation", 1), ("test", 1))
)
_LAMBADA_CHECKSUMS = (
    "903493579c4f687f8d01b4270eac6e3dd50593ea4c58561137b13e772311ff0c",
    None,
    "dc06d2ead0fc40bd0845936d6b2375f00396d7baac92d8335707d6a68b3d25a9",
    "9ec8a3b32099a8bb590515352e09a9fc790e044162c6d1af35c26efd810860e9",
)
_LAMBADA_CITATION = "Paperno et al. (2016), The LAMBADA dataset: word prediction requiring a broad discourse context"
LAMBADA = DataSet(
    name="lambada",
    folder="lambada",
    subfolders=("lambada-dataset",),
    licence="CC BY 4.0",
    citation=_LAMBADA_CITATION,
    tasks={"lambada": ""},
    parts={
        "train": DataSetPart((("train-novels/",), ("train-novels.tar",), _NOVELS), 2_662, "novels"),
        "valid": DataSetPart(
            (("lambada_development_plain_text.txt",), _DEVELOPMENT), 4_869, "passages", "e11303910a71df9d"
        ),
        "test": DataSetPart((("lambada_test_plain_text.txt",), _TEST), 5_153, "passages", "e4195aec6ec57b25"),
        "vocabulary": DataSetPart((("lambada-vocab-2.txt",),), optional=True),
    },
    downloads=(
        Download(
            "lambada-dataset.tar.gz",
            ("https://zenodo.org/records/2630551/files/lambada-dataset.tar.gz",),
            "8fbe499096ddbdcbbd0cac406861b5026fb451d15b8fe04e0e4f3d082f2ad5d7",
            334_527_694,
            holds=(
                "train-novels.tar",
                "lambada_development_plain_text.txt",
                "lambada_test_plain_text.txt",
                "lambada-vocab-2.txt",
            ),
        ),
        *(
            on_hub("cimec/lambada", file, checksum, revision="5953bd97664b64b95754f299b2309ecfbfbe81b9")
            for file, checksum in zip(_NOVELS + _DEVELOPMENT + _TEST, _LAMBADA_CHECKSUMS, strict=True)
        ),
    ),
)
LAMBADA_OPENAI = DataSet(
    name="lambada-openai",
    folder="lambada",
    subfolders=("lambada-openai", "lambada_openai", "data"),
    licence="CC BY 4.0",
    citation=f"{_LAMBADA_CITATION}, as prepared by Radford et al. (2019)",
    tasks={"lambada-openai": ""},
    parts={
        "test": DataSetPart((("lambada_test.jsonl|lambada_test_en.jsonl",),), 5_153, "passages", "031e12448a53951b")
    },
    downloads=(
        Download(
            "lambada_test.jsonl",
            (
                "https://openaipublic.blob.core.windows.net/gpt-2/data/lambada_test.jsonl",
                "https://huggingface.co/datasets/EleutherAI/lambada_openai/resolve/main/data/lambada_test.jsonl",
            ),
            "4aa8d02cd17c719165fc8a7887fddd641f43fcafa4b1c806ca8abc31fabdb226",
            1_819_752,
        ),
    ),
)
