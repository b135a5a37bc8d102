import gzip
import io
import json

import numpy as np
import pytest
from official_files import idx_bytes, parquet_bytes, write, write_mnist, write_music

from seqarena.datasets.store import DataStore
from seqarena.papers.tcn.readers.mnist import load_mnist
from seqarena.papers.tcn.tasks.music import load_jsb, load_nottingham
from seqarena.utils.errors import InputError

IMAGES, LABELS = "mnist/t10k-images-idx3-ubyte.gz", "mnist/t10k-labels-idx1-ubyte.gz"


def test_idx_bytes_become_row_major_pixels(tmp_path):
    picture = bytearray(784)
    picture[2 * 28 + 5] = 200
    write(tmp_path / IMAGES, gzip.compress(bytes.fromhex("00000803 00000001 0000001c 0000001c") + picture))
    write(tmp_path / LABELS, gzip.compress(bytes.fromhex("00000801 00000001 07")))
    digits = load_mnist(DataStore(tmp_path), "test")
    assert (digits.pixels.dtype, digits.labels.dtype) == (np.uint8, np.int64)
    assert digits.pixels.tolist() == [list(picture)]
    assert digits.labels.tolist() == [7]
    assert (digits.provenance.origin, digits.provenance.note) == ("subset", "1 images; officially 10,000")


@pytest.mark.parametrize(
    "name",
    ["t10k-{}-idx{}-ubyte", "mnist/t10k-{}.idx{}-ubyte", "MNIST/raw/t10k-{}-idx{}-ubyte", "t10k-{}-idx{}-ubyte.gz"],
)
def test_unzipped_mnist_is_the_same_data_under_any_usual_name(tmp_path, name):
    images, labels = write_mnist(tmp_path / "official")["test"]
    write(tmp_path / "other" / name.format("images", 3), idx_bytes(images))
    write(tmp_path / "other" / name.format("labels", 1), idx_bytes(labels))
    digits = load_mnist(DataStore(tmp_path / "other"), "test")
    assert np.array_equal(digits.pixels, images.reshape(-1, 784))
    assert digits.provenance == load_mnist(DataStore(tmp_path / "official"), "test").provenance


def test_mnist_from_parquet(tmp_path):
    from PIL import Image

    images, labels = write_mnist(tmp_path / "official")["test"]
    cells = []
    for image in images:
        Image.fromarray(image).save(png := io.BytesIO(), "PNG")
        cells.append({"bytes": png.getvalue(), "path": None})
    write(tmp_path / "hub/mnist/test-00000-of-00001.parquet", parquet_bytes(image=cells, label=labels))
    digits = load_mnist(DataStore(tmp_path / "hub"), "test")
    assert np.array_equal(digits.pixels, images.reshape(-1, 784))
    assert digits.provenance == load_mnist(DataStore(tmp_path / "official"), "test").provenance


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        (IMAGES, lambda content: content[:-30], "cut off"),
        (IMAGES, lambda content: gzip.decompress(content)[:-1], "header promises"),
        (IMAGES, lambda _: b"<html>Not found</html>", "not an IDX file"),
        (IMAGES, lambda _: idx_bytes(np.zeros((20, 32, 32))), "32×32"),
        (LABELS, lambda _: idx_bytes(np.zeros(19)), "19 labels for 20 images"),
        (LABELS, lambda _: idx_bytes(np.full(20, 10)), "other than 0 to 9"),
    ],
)
def test_damaged_mnist_names_the_file_and_blocks_only_its_split(tmp_path, file, change, cause):
    write_mnist(tmp_path)
    write(tmp_path / file, change((tmp_path / file).read_bytes()))
    with pytest.raises(InputError, match=f"{file}: .*{cause}.*--data-dir"):
        load_mnist(DataStore(tmp_path), "test")
    assert len(load_mnist(DataStore(tmp_path), "train").labels) == 100


@pytest.mark.parametrize("name", ["jsb", "nottingham"])
def test_piano_rolls_keep_their_order_and_split(tmp_path, name):
    for split, rolls in write_music(tmp_path, name).items():
        loaded = {"jsb": load_jsb, "nottingham": load_nottingham}[name](DataStore(tmp_path), split)
        assert [piece.tolist() for piece in loaded.pieces] == [roll.tolist() for roll in rolls]
        assert loaded.provenance.origin == "subset"


def test_midi_numbers_become_keys(tmp_path):
    write(tmp_path / "jsb-chorales-quarter.json", json.dumps({"test": [[[21, 60], [], [108.0]]], "valid": [[[20]]]}))
    (piece,) = load_jsb(DataStore(tmp_path), "test").pieces
    assert np.argwhere(piece).tolist() == [[0, 0], [0, 39], [2, 87]]
    with pytest.raises(InputError, match="pitch outside"):
        load_jsb(DataStore(tmp_path), "valid")


@pytest.mark.parametrize(
    ("rolls", "cause"),
    [
        ({"test": [np.zeros((5, 87))]}, "piece 1 .* 88 keys"),
        ({"test": [np.zeros((5, 88)), np.full((4, 88), 2)]}, "piece 2 .* zeros and ones"),
        ({"train": [np.zeros((5, 88))]}, "no test pieces"),
    ],
)
def test_what_is_no_piano_roll_is_refused(tmp_path, rolls, cause):
    write_music(tmp_path, rolls=rolls)
    with pytest.raises(InputError, match=cause):
        load_jsb(DataStore(tmp_path), "test")


@pytest.mark.parametrize("kept", [0, 50, -20])
def test_a_cut_off_matlab_file_is_named(tmp_path, kept):
    write_music(tmp_path)
    path = tmp_path / "jsb_chorales/JSB_Chorales.mat"
    write(path, path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"JSB_Chorales\.mat: it is not a complete MATLAB file"):
        load_jsb(DataStore(tmp_path), "test")
