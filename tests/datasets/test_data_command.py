import json
import os
import re

import image_files
import official_files as files
import pytest
from official_files import write, zip_bytes

from seqarena.api.data import data
from seqarena.datasets import prepared
from seqarena.datasets.catalog import CATALOGUE
from seqarena.datasets.store import DataStore
from seqarena.papers.tcn.readers.mnist import load_mnist
from seqarena.utils.errors import InputError


@pytest.mark.parametrize("data_set", CATALOGUE.values(), ids=CATALOGUE)
def test_every_part_can_be_had_and_every_download_is_used(data_set):
    routes = [data_set.routes(part) for part in data_set.parts]
    assert all(routes) or data_set.by_hand
    used = {download for part in routes for route in part for download in route}
    assert used == {download for download in data_set.downloads if download.urls}
    for download in data_set.downloads:
        assert download.checksum is None or re.fullmatch("([0-9a-f]{32}){1,2}", download.checksum)
    assert all(data_set.needed(prefix) for prefix in data_set.tasks.values())


def test_status_covers_everything_and_writes_nothing(tmp_path):
    files.write_ptb(tmp_path)
    files.write_wikitext(tmp_path, {"test": ["a"]})
    rows = {row["name"]: row for row in json.loads(json.dumps(data("status", data_dir=tmp_path)))}
    assert len(rows) == 15
    assert all(row["ok"] and row["licence"] and row["citation"] and "\n" not in row["detail"] for row in rows.values())
    assert [rows[name]["state"] for name in ("ptb", "wikitext-103", "mnist")] == ["present", "partial", "absent"]
    assert rows["wikitext-103"]["detail"] == "train, valid absent (download: 190 MB)"
    assert rows["mnist"]["download_bytes"] == 9_912_422 + 28_881 + 1_648_877 + 4_542
    assert not list(DataStore().cache.iterdir())


@pytest.mark.parametrize(
    ("task", "name", "parts"),
    [
        ("smnist", "mnist", ["train", "test"]),
        ("ptb-char", "ptb", ["char/train", "char/valid", "char/test"]),
        ("glue-sst2", "glue", ["sst2/train", "sst2/dev"]),
        ("lra-text", "imdb", ["train", "test"]),
        ("lra-pathx", "lra", ["pathfinder128"]),
    ],
)
def test_a_task_names_its_parts(task, name, parts):
    (row,) = data("status", task)
    assert (row["name"], list(row["parts"])) == (name, parts)


@pytest.mark.parametrize(
    ("action", "name", "message"),
    [
        ("fetch", None, r"speech-commands \(2\.4 GB\)"),
        ("fetch", "imagenet", r"image-net\.org.*ILSVRC2012_img_train\.tar"),
        ("status", "minst", "Did you mean 'mnist'"),
        ("stats", None, "Did you mean 'status'"),
    ],
)
def test_refusals(action, name, message):
    with pytest.raises(InputError, match=message):
        data(action, name)


def test_verify_fails_on_damage_and_on_absence_only_when_named(tmp_path):
    files.write_ptb(tmp_path)
    files.write_mnist(tmp_path)
    files.write_lambada(tmp_path, packed=True)
    write(tmp_path / "mnist/t10k-labels-idx1-ubyte.gz", "junk")
    rows = {row["name"]: row for row in data("verify", data_dir=tmp_path)}
    assert [name for name, row in rows.items() if not row["ok"]] == ["mnist"]
    assert "t10k-labels-idx1-ubyte.gz" in rows["mnist"]["detail"]
    assert [rows[name]["state"] for name in ("ptb", "lambada", "jsb")] == ["subset", "subset", "absent"]
    assert [data("verify", name, data_dir=tmp_path)[0]["ok"] for name in ("jsb", "ptb")] == [False, True]


def test_verify_decodes_every_image_of_imagenet(tmp_path):
    image_files.write_imagenet(tmp_path)
    assert data("verify", "imagenet", data_dir=tmp_path)[0]["parts"]["val"]["state"] == "subset"
    next((tmp_path / "imagenet/val").rglob("*.JPEG")).write_bytes(bytes(2000))
    assert data("verify", "imagenet", data_dir=tmp_path)[0]["parts"]["val"]["state"] == "damaged"


def test_verify_finds_damage_that_left_size_and_time_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(prepared, "_SMALL_BYTES", 0)
    images, _ = files.write_mnist(tmp_path)["test"]
    store = DataStore(tmp_path)
    load_mnist(store, "test")
    (path,) = store.cache.rglob("pixels.npy")
    before = path.stat()
    os.utime(write(path, path.read_bytes()[:-1] + b"\xff"), ns=(before.st_atime_ns, before.st_mtime_ns))
    data("verify", "mnist", data_dir=tmp_path)
    assert load_mnist(store, "test").pixels[-1, -1] == images[-1, -1, -1]


def test_a_table_is_taken_from_its_own_archive(tmp_path):
    write(tmp_path / "glue/RTE.zip", zip_bytes({"RTE/original/dev.tsv": "other", "RTE/dev.tsv": "mine"}))
    (path,) = DataStore(tmp_path).locate("glue-rte", "dev").paths
    assert path.read_text() == "mine"
