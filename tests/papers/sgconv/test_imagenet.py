import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from image_files import COLOURS, IDS, NAMES, encoded, photograph, write_class_list, write_devkit, write_imagenet
from official_files import parquet_bytes, write
from PIL import Image
from support import make_task

from seqarena import InputError
from seqarena.core.task import BatchRequest
from seqarena.datasets.store import DataStore
from seqarena.papers.sgconv.imagenet import decoding, index, randaugment, reader
from seqarena.papers.sgconv.imagenet.augmentation import AugmentationConfig, CentreCrop, augment, mix
from seqarena.papers.sgconv.imagenet.classes import (
    are_official_ids,
    are_official_names,
    listed_synsets,
    load_devkit,
)

SPLITS = ("train", "valid", "test")
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
PLAIN = {"min_area": 1.0, "flip": False, "randaugment": None, "erasing": 0, "mixup": 0, "cutmix": 0, "smoothing": 0}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    write_imagenet(folder := tmp_path_factory.mktemp("folders"))
    return folder


def task_on(folder, **fields):
    return make_task("imagenet", folder, **{"resolution": 32} | fields)


def whole(task, split="test"):
    return next(task.eval_batches(split, 1000, None))


def levels(pixels):
    return (pixels * DEVIATION + MEAN) * 255


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8))


@pytest.mark.parametrize("layout", ["folders", "flat", "tars", "class-tars", "parquet"])
def test_every_layout_gives_the_same_rightly_labelled_splits(layout, folders, tmp_path):
    write_imagenet(tmp_path, layout)
    task, twin = task_on(tmp_path), task_on(folders)
    assert [task.size(split) for split in SPLITS] == [18, 2, 8]
    for split in SPLITS:
        batch = whole(task, split)
        assert task.provenance(split) == twin.provenance(split)
        assert np.array_equal(batch.inputs, whole(twin, split).inputs)
        assert np.allclose(levels(batch.inputs.mean((1, 2))), [COLOURS[label] for label in batch.targets], atol=6)
    assert (task.provenance("test").origin, task.provenance("test").note) == ("subset", "8 images; officially 50,000")


def test_held_out_images_are_never_trained_on(folders):
    task = task_on(folders, held_out=0.25, augment=False)
    (batch,) = task.train_batches(BatchRequest(0, 0, 15))
    trained, held = ({row.tobytes() for row in each.inputs} for each in (batch, whole(task, "valid")))
    assert (len(trained), len(held), trained & held) == (15, 5, set())
    assert task.provenance("valid") != task_on(folders).provenance("valid")


def test_all_thousand_folders_need_no_list(tmp_path):
    for wnid in IDS:
        write(tmp_path / f"imagenet/val/{wnid}/{wnid}_1.jpg", b"unread")
    images = task_on(tmp_path).examples("test")
    assert [IDS[label] for label in images.labels] == [images.index.where(row)[-15:-6] for row in images.rows]


def misfile(root):
    write_devkit(root.parent, [999] * 8)


def unlist(root):
    (root / "synset_words.txt").unlink()


def parquet_instead(root, **columns):
    shutil.rmtree(root / "val")
    write(root / "data/validation-0.parquet", parquet_bytes(**columns))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (unlist, "has 4 classes.*Put synset_words.txt"),
        (misfile, "like 5 more, is not filed under the class that the devkit gives it"),
        (lambda root: write(root / "val/ILSVRC2012_val_00000009.JPEG", b"x"), "has no label. Put the whole devkit"),
        (lambda root: write(root / "val/cats/a.png", b"x"), "cats/a.png has no class"),
        (lambda root: write(root / "val/n99999999/a.png", b"x"), "none of ImageNet's 1,000 classes"),
        (lambda root: write(root / "synset_words.txt", "n01440764 tench\n"), "lists 1 classes, not 1,000"),
        (lambda root: write(root / "synset_words.txt", "tench\n"), "line 1 does not start with a WordNet id"),
        (lambda root: write_devkit(root.parent, [1000]), "ground_truth.txt: line 1 is not a number"),
        (lambda root: (misfile(root), write(next(root.rglob("meta.mat")), "x")), "meta.mat: it is not the devkit's"),
        (lambda root: [path.unlink() for path in root.glob("val/*/*")], "val: it holds no images"),
        (lambda root: parquet_instead(root, image=[b"x"], label=[-1]), "label of row 1 is -1"),
        (lambda root: parquet_instead(root, image=[{"bytes": b"x", "path": IDS[1]}], label=[0]), "has another label"),
    ],
)
def test_labels_are_never_guessed(spoil, message, tmp_path):
    write_imagenet(tmp_path)
    spoil(tmp_path / "imagenet")
    with pytest.raises(InputError, match=message):
        task_on(tmp_path).provenance("test")


def test_a_cut_off_archive_is_named(tmp_path):
    write_imagenet(tmp_path, "tars")
    tar = tmp_path / "imagenet/ILSVRC2012_img_train.tar"
    write(tar, tar.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"Cannot read .*ILSVRC2012_img_train\.tar"):
        task_on(tmp_path).provenance("train")


def test_the_index_is_kept_until_the_files_change(tmp_path, monkeypatch):
    write_imagenet(tmp_path)
    first = task_on(tmp_path).provenance("test")
    with monkeypatch.context() as patch:
        patch.setattr(index, "_places", None)
        assert task_on(tmp_path).provenance("test") == first
        write(next(tmp_path.glob("imagenet/val/*/*")), photograph(0, 7))
        assert task_on(tmp_path).provenance("test").fingerprint != first.fingerprint
    for name in ("new.jpg", "._new.jpg", "Thumbs.db"):
        write(tmp_path / "imagenet/val" / IDS[0] / name, photograph(0, 8))
    assert task_on(tmp_path).size("test") == 9


def test_an_unreadable_image_is_named_or_counted(tmp_path):
    write_imagenet(tmp_path)
    cut, empty, *_ = sorted(tmp_path.glob("imagenet/val/*/*"))
    write(cut, cut.read_bytes()[:700])
    with pytest.raises(InputError, match=f"{cut.name}: it is cut off.*skip_unreadable"):
        whole(task_on(tmp_path))
    write(empty, b"")
    with pytest.raises(InputError, match="one of 2 unreadable images"):
        reader.verify_images(DataStore(tmp_path), "val")
    task = task_on(tmp_path, skip_unreadable=True)
    assert len(whole(task).targets) == 6
    assert task.warnings("test") == [f"unreadable images were left out, 2 in all: {cut}, {empty}"]
    write(empty, photograph(0, 0))
    assert task_on(tmp_path, skip_unreadable=True).size("test") == 7


RED = Image.new("RGB", (9, 7), "red")


@pytest.mark.parametrize(
    ("content", "colour"),
    [
        (encoded(RED.convert("CMYK")), (255, 0, 0)),
        (encoded(RED.convert("RGBA"), "PNG"), (255, 0, 0)),
        (encoded(RED.convert("P"), "PNG", transparency=b"\x80\xff"), (255, 0, 0)),
        (encoded(RED.convert("L")), (76, 76, 76)),
        (encoded(Image.fromarray(np.full((7, 9), 0x8000, np.uint16)), "PNG"), (128, 128, 128)),
    ],
    ids=["cmyk", "png", "palette", "grey", "16-bit"],
)
def test_every_kind_of_file_keeps_its_colour(content, colour, tmp_path):
    write_class_list(tmp_path)
    write(tmp_path / f"imagenet/val/{IDS[1]}/odd.JPEG", content)
    batch = whole(task_on(tmp_path))
    assert (batch.inputs.shape, batch.inputs.dtype, batch.targets.tolist()) == ((1, 32, 32, 3), np.float32, [1])
    assert np.allclose(levels(batch.inputs), colour, atol=2)


@pytest.mark.parametrize(
    ("size", "scaled", "corner"),
    [((500, 375), (341, 256), (58, 16)), ((90, 160), (256, 455), (16, 116)), ((256, 256), (256, 256), (16, 16))],
)
def test_the_evaluation_crop_is_the_standard_one(size, scaled, corner):
    left, top = corner
    expected = np.asarray(noise(*size).resize(scaled, Image.Resampling.BICUBIC))[top : top + 224, left : left + 224]
    errors = np.abs(levels(CentreCrop(224, 0.875)(noise(*size))) - expected)
    assert (errors.max() < 2.01, errors.mean() < 0.01) == (True, True)


def test_a_training_batch_depends_on_the_draw_alone(folders, monkeypatch):
    def drawn(threads, seed=0, step=3):
        monkeypatch.setattr(decoding, "thread_count", lambda: threads)
        (batch,) = task_on(folders).train_batches(BatchRequest(seed, step, 130))
        assert np.allclose(batch.targets.sum(axis=1), 1)
        return batch.inputs.tobytes(), batch.targets.tobytes()

    assert drawn(1) == drawn(5)
    assert len({drawn(1)[0], drawn(1, seed=1)[0], drawn(1, step=4)[0]}) == 3


@pytest.mark.parametrize("field", PLAIN)
def test_each_augmentation_has_its_own_effect(field, folders):
    default = {field: AugmentationConfig.model_fields[field].default}
    (off,), (on,) = (task_on(folders, **PLAIN | own).train_batches(BatchRequest(0, 0, 16)) for own in ({}, default))
    assert np.array_equal(off.inputs, on.inputs) == (field == "smoothing")
    assert np.array_equal(off.targets, on.targets) == (field not in ("mixup", "cutmix", "smoothing"))


@given(st.integers(0, 2**32), st.integers(1, 5), st.sampled_from([(0.8, 0), (0, 1), (0.8, 1)]))
def test_mixed_labels_are_the_shares_of_the_pixels(seed, count, alphas):
    labels = np.arange(count) % 3
    images = np.tile(np.eye(3, dtype=np.float32)[labels][:, None, None], (1, 12, 12, 1))
    settings = AugmentationConfig(mixup=alphas[0], cutmix=alphas[1], smoothing=0.3)
    targets = mix(images, labels, 3, settings, np.random.default_rng(seed))
    assert np.allclose(targets, 0.7 * images.mean((1, 2)) + 0.1, atol=1e-5)


@given(st.integers(0, 2**32), st.integers(1, 200), st.integers(1, 200))
def test_any_shape_of_image_can_be_cropped(seed, width, height):
    image, crop = Image.new("RGB", (width, height), (10, 200, 90)), CentreCrop(8, 0.875)
    trained = augment(image, AugmentationConfig(randaugment=None, erasing=0), crop, np.random.default_rng(seed))
    assert np.allclose(levels(np.stack([trained, crop(image)])), (10, 200, 90), atol=0.01)


@pytest.mark.parametrize(
    ("name", "strength", "expected"),
    [
        ("invert", 0.9, (245, 155, 55)),
        ("posterise", -0.9, (0, 0, 128)),
        ("solarise", 0.5, (10, 100, 55)),
        ("solarise-add", 0.9, (109, 199, 200)),
        ("brightness", -0.5, (5, 55, 110)),
        ("shift-x", 1.0, (124, 116, 104)),
    ],
)
def test_randaugment_on_one_colour(name, strength, expected):
    assert (
        randaugment.OPERATIONS[name](Image.new("RGB", (20, 20), (10, 100, 200)), strength).getpixel((11, 0)) == expected
    )


def test_randaugment_has_fifteen_different_operations():
    image = noise(16, 16).point(lambda level: 40 + level * level // 400)
    results = {operation(image, 0.5).tobytes() for operation in randaugment.OPERATIONS.values()}
    assert len(results - {image.tobytes()}) == 15


def test_the_classes_are_named_from_the_list_or_the_devkit(folders, tmp_path):
    write_imagenet(tmp_path, "flat")
    names = tuple(zip(NAMES, IDS, strict=True))
    assert task_on(folders).signature.targets.names == task_on(tmp_path).signature.targets.names == names


def test_the_real_files(real_data):
    store, task = DataStore(real_data), task_on(real_data)
    if not (devkit := load_devkit(store)):
        pytest.skip("ImageNet's devkit is not in the data folder")
    synsets = listed_synsets(store)
    assert (synsets.ids[:2], synsets) == (("n01440764", "n01443537"), devkit.synsets)
    assert (are_official_ids(synsets.ids), are_official_names(synsets.names)) == (True, True)
    first = [synsets.ids.index(f"n{number:08}") for number in devkit.truth[:5]]
    assert first == [65, 970, 230, 809, 516]  # as in Caffe's val.txt
    assert np.isfinite(next(task.eval_batches("test", 119, 119)).inputs).all()
