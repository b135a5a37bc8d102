"""A writer of a tiny ImageNet in its official layouts. The classes and the pictures are made up."""

import io

import numpy as np
from official_files import parquet_bytes, tar_bytes, write
from PIL import Image

IDS = [f"n{1_440_764 + 2773 * label:08}" for label in range(1000)]
NAMES = [f"thing {label}, object {label}" for label in range(1000)]
NAMES[134] = NAMES[517] = "crane"
NAMES[638], NAMES[639] = "maillot", "maillot, tank suit"
COLOURS = {0: (220, 30, 30), 1: (30, 220, 30), 517: (30, 30, 220), 999: (220, 220, 30)}
"""The labels that have pictures, each with the colour of its pictures."""


def encoded(picture, kind="JPEG", **options):
    buffer = io.BytesIO()
    picture.save(buffer, kind, **options)
    return buffer.getvalue()


def photograph(label, seed):
    generator = np.random.default_rng(seed)
    pixels = COLOURS[label] + generator.integers(-30, 30, (*generator.integers(36, 60, 2), 3))
    return encoded(Image.fromarray(pixels.astype(np.uint8)))


def write_class_list(data_dir):
    write(data_dir / "imagenet/synset_words.txt", "".join(f"{i} {n}\n" for i, n in zip(IDS, NAMES, strict=True)))


def write_devkit(data_dir, truth, packed=False):
    """As in the real one, its own numbers run in another order than the labels, and it lists wider classes too."""
    from scipy.io import savemat

    rows = [(1000 - label, IDS[label], NAMES[label], 0) for label in reversed(range(1000))]
    columns = [(name, object) for name in ("ILSVRC2012_ID", "WNID", "words", "num_children")]
    meta = io.BytesIO()
    savemat(meta, {"synsets": np.array([*rows, (1001, "n00001740", "entity", 2)], columns)[:, None]})
    files = {
        "ILSVRC2012_devkit_t12/data/meta.mat": meta.getvalue(),
        "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt": "".join(f"{1000 - t}\n" for t in truth),
    }
    for name, content in ({"ILSVRC2012_devkit_t12.tar.gz": tar_bytes(files, "gz")} if packed else files).items():
        write(data_dir / "imagenet" / name, content)


def write_imagenet(data_dir, layout="folders"):
    """`layout` is folders, flat, tars, class-tars or parquet. Returns each part's (name, label, content) triples."""
    root, labels = data_dir / "imagenet", list(COLOURS)
    train = [(f"{IDS[label]}_{n}.JPEG", label, photograph(label, n)) for n, label in enumerate(labels * 5)]
    val = [(f"ILSVRC2012_val_{n:08}.JPEG", label, photograph(label, 100 + n)) for n, label in enumerate(labels * 2, 1)]
    tars = {f"{IDS[own]}.tar": tar_bytes({name: c for name, label, c in train if label == own}) for own in labels}
    filed = {"train": train, "val": val}
    if layout == "parquet":
        files = {
            f"data/{split}-{shard:05}-of-00002.parquet": _parquet(images[shard::2])
            for split, images in (("train", train), ("validation", val))
            for shard in range(2)
        }
    elif layout == "tars":
        files = {"ILSVRC2012_img_train.tar": tar_bytes(tars)}
        files["ILSVRC2012_img_val.tar"] = tar_bytes({name: content for name, _, content in val})
    else:
        files = {f"train/{name}": content for name, content in tars.items()} if layout == "class-tars" else {}
        for part in ("val",) if files else filed:
            for name, label, content in filed[part]:
                files[f"val/{name}" if (layout, part) == ("flat", "val") else f"{part}/{IDS[label]}/{name}"] = content
    for name, content in files.items():
        write(root / name, content)
    if layout in ("flat", "tars"):
        write_devkit(data_dir, [label for _, label, _ in val], packed=layout == "tars")
    elif layout != "parquet":
        write_class_list(data_dir)
    return filed


def _parquet(images):
    named = [{"bytes": content, "path": name.replace(".", f"_{IDS[label]}.")} for name, label, content in images]
    return parquet_bytes(image=named, label=[label for _, label, _ in images])
