import os
import pickle
import struct

import long_range_files as files
import numpy as np
import pytest
from long_range_files import LRA
from official_files import parquet_bytes, write
from PIL import Image

from seqarena import InputError, data
from seqarena.datasets.store import DataStore
from seqarena.papers.sgconv.lra.readers.archive import load_pairs
from seqarena.papers.sgconv.lra.readers.cifar import load_cifar
from seqarena.papers.sgconv.lra.readers.imdb import load_reviews
from seqarena.papers.sgconv.lra.readers.listops import SYMBOLS, load_listops
from seqarena.papers.sgconv.lra.readers.pathfinder import load_pathfinder


def listed(examples):
    rows, labels = examples.take(np.arange(len(examples)))
    return [(row.tobytes(), label) for row, label in zip(rows, labels.tolist(), strict=True)]


def test_reviews_are_the_same_however_they_are_packed(tmp_path):
    written = files.write_imdb(tmp_path / "loose")["train"]
    files.write_imdb(tmp_path / "packed", packed=True)
    table = parquet_bytes(text=[text.decode() for text, _ in written], label=[label for _, label in written])
    write(tmp_path / "table/imdb/plain_text/train-00000-of-00001.parquet", table)
    loose, *others = (load_reviews(DataStore(tmp_path / name), "train") for name in ("loose", "packed", "table"))
    assert sorted(listed(loose)) == sorted(written)
    assert loose.provenance.note == "40 reviews; officially 25,000"
    assert all((listed(other), other.provenance) == (listed(loose), loose.provenance) for other in others)


def test_an_empty_review_is_named(tmp_path):
    files.write_imdb(tmp_path)
    write(tmp_path / "imdb/aclImdb/test/pos/99_9.txt", "")
    with pytest.raises(InputError, match=r"99_9\.txt: it is empty"):
        load_reviews(DataStore(tmp_path), "test")


def test_listops_keeps_its_square_brackets_and_drops_the_round_ones(tmp_path):
    written = files.write_listops(tmp_path)["val"]
    found = [
        ([SYMBOLS[symbol] for symbol in row], label) for row, label in listed(load_listops(DataStore(tmp_path), "val"))
    ]
    assert sorted(found) == sorted(written)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("[MAX 1 2 ]", "line 2 has 1 tab-separated fields"),
        ("[MAX 1 2 ]\t12", "line 2 has the label '12'"),
        ("[MAX 1 12 ]\t2", "line 2 has the unknown symbol '12'"),
        ("[MAX 1 [MIN 2 ]\t2", "line 2 has no whole expression"),
        ("", "it holds no examples"),
    ],
)
def test_a_bad_listops_line_is_named(tmp_path, line, message):
    write(tmp_path / LRA / "listops-1000/basic_test.tsv", f"Source\tTarget\n{line}\n")
    with pytest.raises(InputError, match=rf"basic_test\.tsv: {message}"):
        load_listops(DataStore(tmp_path), "test")


def test_a_lone_quote_swallows_no_pair_and_each_paper_is_stored_once(tmp_path):
    written = files.write_retrieval(tmp_path)["eval"]
    pairs = load_pairs(DataStore(tmp_path), "eval")
    rows, labels = pairs.take(np.arange(len(pairs)))
    texts = [row.tobytes().decode() for row in rows]
    assert sorted(zip(zip(texts[::2], texts[1::2], strict=True), labels.tolist(), strict=True)) == sorted(written)
    assert len(pairs.content) == sum(map(len, set(texts)))


@pytest.mark.parametrize("content", ['1.0\ta\tb\tx "y"\tz', '\ufeff"1"\t"a"\t"b"\t"x ""y"""\t"z"\r\n\r\n'])
def test_pairs_survive_being_saved_again(tmp_path, content):
    write(tmp_path / LRA / "tsv_data/new_aan_pairs.test.tsv", content)
    rows, labels = load_pairs(DataStore(tmp_path), "test").take(np.arange(1))
    assert ([row.tobytes() for row in rows], labels.tolist()) == ([b'x "y"', b"z"], [1])


def python_2_pickle(planes, labels):
    """Byte for byte as Python 2 wrote the published batches."""
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\nq\x03cnumpy\nndarray\nq\x04K\x00\x85U\x01b\x87Rq\x05(K\x01M"
        + struct.pack("<H", len(labels))
        + b"M\x00\x0c\x86cnumpy\ndtype\nq\x06U\x02u1K\x00K\x01\x87Rq\x07(K\x03U\x01|NNNJ\xff\xff\xff\xffJ"
        + b"\xff\xff\xff\xffK\x00tb\x89T"
        + struct.pack("<I", planes.size)
        + planes.tobytes()
        + b"tb"
    )
    numbers = b"".join(b"K" + bytes([label]) for label in labels)
    return b"\x80\x02}q\x01(U\x04dataq\x02" + array + b"U\x06labelsq\x08]q\t(" + numbers + b"eU\x0bbatch_labelU\x01xu."


def pickler(protocol, order):
    return lambda planes, labels: pickle.dumps({b"labels": labels, b"data": planes.copy(order)}, protocol)


def as_picture(planes):
    return planes.reshape(3, 32, 32).transpose(1, 2, 0)


@pytest.mark.parametrize("dump", [python_2_pickle, *(pickler(p, order) for p in (2, 4, 5) for order in "CF")])
def test_cifar_is_pillows_grey_in_each_form(tmp_path, dump):
    planes, labels = files.write_cifar(tmp_path / "binary")["test_batch"]
    write(tmp_path / "python/cifar10/cifar-10-batches-py/test_batch", dump(planes, labels))
    cells = [{"bytes": files.png_bytes(as_picture(row)), "path": None} for row in planes]
    write(tmp_path / "table/cifar10/plain_text/test-00000-of-00001.parquet", parquet_bytes(img=cells, label=labels))
    grey = [Image.fromarray(as_picture(row)).convert("L").tobytes() for row in planes]
    binary, *others = (load_cifar(DataStore(tmp_path / name), "test") for name in ("binary", "python", "table"))
    assert sorted(listed(binary)) == sorted(zip(grey, labels, strict=True))
    assert all((listed(other), other.provenance) == (listed(binary), binary.provenance) for other in others)


def test_a_pickled_batch_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write(tmp_path / "cifar10/test_batch", pickle.dumps({b"data": MakesAFolder(), b"labels": [1]}))
    with pytest.raises(InputError, match="test_batch: it does not hold a list of labels and 3,072 bytes"):
        load_cifar(DataStore(tmp_path), "test")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("test_batch.bin", bytes(3072), "not a whole number of records"),
        ("test_batch.bin", bytes([10]) * 3073, "labels other than 0 to 9"),
        ("test_batch", python_2_pickle(np.zeros((1, 3072), np.uint8), [1])[:-40], "cut off"),
    ],
    ids=["short", "label", "pickle"],
)
def test_a_damaged_cifar_batch_is_named(tmp_path, name, content, message):
    write(tmp_path / "cifar10" / name, content)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        load_cifar(DataStore(tmp_path), "test")


def test_pathfinder_is_the_same_from_the_archive(tmp_path):
    written = files.write_pathfinder(tmp_path / "loose")
    others = files.pathfinder_files(128, 3)[0] | files.pathfinder_files(32, 3, "curv_baseline")[0]
    files.write_all(tmp_path / "packed/lra", files.pathfinder_files()[0] | others, "lra_release.gz")
    loose, packed = (load_pathfinder(DataStore(tmp_path / name), 32, 14) for name in ("loose", "packed"))
    assert sorted(listed(loose)) == sorted(written)
    assert listed(packed) == listed(loose)


def test_the_known_empty_picture_is_left_out_unasked(tmp_path):
    files.write_pathfinder(tmp_path, count=175, folder="curv_baseline")
    write(tmp_path / LRA / "pathfinder32/curv_baseline/imgs/0/sample_172.png", "")
    examples = load_pathfinder(DataStore(tmp_path), 32, 6)
    assert (len(examples), len(examples.skipped)) == (174, 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"\x89PNG", "cut off"), (files.png_bytes(np.zeros((8, 8), np.uint8)), "8×8"), (None, "absent")],
    ids=["empty", "cut", "small", "absent"],
)
def test_any_other_bad_picture_is_named_and_skipped_only_on_request(tmp_path, content, cause):
    files.write_pathfinder(tmp_path)
    path = tmp_path / LRA / "pathfinder32/curv_contour_length_14/imgs/0/sample_7.png"
    path.unlink() if content is None else write(path, content)
    with pytest.raises(InputError, match=rf"sample_7\.png \(.*{cause}.*task\.skip_unreadable=true"):
        load_pathfinder(DataStore(tmp_path), 32, 14)
    assert len(load_pathfinder(DataStore(tmp_path), 32, 14, skip_unreadable=True)) == 19


@pytest.mark.parametrize("name", ["lra", "imdb", "cifar10", "speech-commands"])
def test_verify_counts_every_part(tiny_data, name):
    (row,) = data("verify", name, data_dir=tiny_data)
    assert (row["state"], row["ok"]) == ("subset", True)
