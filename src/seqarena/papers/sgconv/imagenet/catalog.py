"""The files of ImageNet-1k."""

from seqarena.datasets.entry import DataSet, DataSetPart, Download, Form


def _imagenet_forms(part: str, on_the_hub: str) -> tuple[Form, ...]:
    return (f"{part}/|ILSVRC2012_img_{part}/",), (f"ILSVRC2012_img_{part}.tar",), (f"data/{on_the_hub}-*.parquet",)


_DEVKIT = ("data/meta.mat", "data/ILSVRC2012_validation_ground_truth.txt")
IMAGENET = DataSet(
    name="imagenet",
    folder="imagenet",
    subfolders=("ILSVRC2012_devkit_t12", "ILSVRC/Data/CLS-LOC"),
    licence="ImageNet's terms: non-commercial research and education, no redistribution",
    citation="Russakovsky et al. (2015), ImageNet Large Scale Visual Recognition Challenge; Deng et al. (2009)",
    tasks={"imagenet": ""},
    reader="papers.sgconv.imagenet.reader:verify_images",
    parts={
        "train": DataSetPart(_imagenet_forms("train", "train"), 1_281_167, "images"),
        "val": DataSetPart(_imagenet_forms("val", "validation"), 50_000, "images"),
        "devkit": DataSetPart((_DEVKIT,), optional=True),
        "classes": DataSetPart((("synset_words.txt|LOC_synset_mapping.txt|synsets.txt",),), optional=True),
    },
    downloads=(
        Download("ILSVRC2012_img_train.tar", (), "1d675b47d978889d74fa0da5fadfb00e"),
        Download("ILSVRC2012_img_val.tar", (), "29b22e2961454d5413ddabcf34fc5622"),
        Download("ILSVRC2012_devkit_t12.tar.gz", (), "fa75699e90414af021442c21a62c3abf", holds=_DEVKIT),
    ),
    by_hand="It needs an account at image-net.org.",
)
