"""Long Range Arena's archive, and IMDb, which its text task reads."""

from seqarena.datasets.catalog.entry import DataSet, DataSetPart, Download, on_hub, shards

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
