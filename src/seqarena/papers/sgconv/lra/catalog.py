"""Long Range Arena's archive, and IMDb and CIFAR-10, which its text and image tasks read."""

from seqarena.datasets.entry import DataSet, DataSetPart, Download, Form, on_hub, shards

_LISTOPS = {f"listops/{split}": f"listops-1000/basic_{split}.tsv" for split in ("train", "val", "test")}
_RETRIEVAL = {f"retrieval/{split}": f"tsv_data/new_aan_pairs.{split}.tsv" for split in ("train", "eval", "test")}
_LRA_TABLES = _LISTOPS | _RETRIEVAL
_LRA_ROWS = (96_000, 2_000, 2_000, 147_086, 18_090, 17_437)
PATHFINDER_FOLDERS = {14: "curv_contour_length_14", 9: "curv_contour_length_9", 6: "curv_baseline"}
"""By the dashes in a curve. The benchmark is the first."""


def pathfinder_part(side: int, dashes: int) -> str:
    return f"pathfinder{side}" if dashes == 14 else f"pathfinder{side}-{dashes}"


LRA = DataSet(
    name="lra",
    folder="lra",
    subfolders=("lra_release", "lra_release/lra_release"),
    innermost_first=True,
    licence="Not stated for the data",
    citation="Tay et al. (2021), Long Range Arena: a benchmark for efficient Transformers",
    tasks={
        "lra-listops": "listops/",
        "lra-retrieval": "retrieval/",
        "lra-pathfinder": "pathfinder32",
        "lra-pathx": "pathfinder128",
    },
    reader="papers.sgconv.lra.readers.archive:load_part",
    parts={
        **{
            part: DataSetPart(((file,),), rows, "examples")
            for (part, file), rows in zip(_LRA_TABLES.items(), _LRA_ROWS, strict=True)
        },
        **{
            pathfinder_part(side, dashes): DataSetPart(
                ((f"pathfinder{side}/{folder}/",), ("lra_release.gz",)),
                199_999 if (side, dashes) == (32, 6) else 200_000,  # one of those is empty
                "images",
                optional=dashes != 14,
            )
            for side in (32, 128)
            for dashes, folder in PATHFINDER_FOLDERS.items()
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
    reader="papers.sgconv.lra.readers.imdb:load_reviews",
    parts={
        split: DataSetPart(
            ((f"aclImdb/{split}/",), ("aclImdb_v1.tar.gz",), ("aclImdb_labeled.tar.gz",), shards("plain_text", split)),
            25_000,
            "reviews",
            content,
        )
        for split, content in (("train", "c9a276d923a1c96e"), ("test", "37938fa0e599013c"))
    },
    downloads=(
        Download(
            "aclImdb_v1.tar.gz",
            ("http://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",),
            "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
            84_125_825,
        ),
        *(on_hub("stanfordnlp/imdb", shards("plain_text", split)[0]) for split in ("train", "test")),
    ),
)


def _cifar_forms(batches: Form, split: str) -> tuple[Form, ...]:
    return tuple(f"{batch}.bin" for batch in batches), batches, shards("plain_text", split)


_CIFAR_TRAIN = tuple(f"data_batch_{number}" for number in range(1, 6))
CIFAR10 = DataSet(
    name="cifar10",
    folder="cifar10",
    subfolders=("cifar-10-batches-bin", "cifar-10-batches-py"),
    licence="Not stated; citation requested",
    citation="Krizhevsky (2009), Learning multiple layers of features from tiny images",
    tasks={"lra-image": ""},
    reader="papers.sgconv.lra.readers.cifar:load_cifar",
    parts={
        "train": DataSetPart(_cifar_forms(_CIFAR_TRAIN, "train"), 50_000, "images"),
        "test": DataSetPart(_cifar_forms(("test_batch",), "test"), 10_000, "images", "4bd0ef300cb28d1e"),
    },
    downloads=(
        Download(
            "cifar-10-binary.tar.gz",
            ("https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",),
            "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
            170_052_171,
            holds=tuple(f"{batch}.bin" for batch in (*_CIFAR_TRAIN, "test_batch")),
        ),
        *(on_hub("uoft-cs/cifar10", shards("plain_text", split)[0]) for split in ("train", "test")),
        Download(
            "cifar-10-python.tar.gz",
            ("https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",),
            "c58f30108f718f92721af3b95e74349a",
            holds=(*_CIFAR_TRAIN, "test_batch"),
        ),
    ),
)
