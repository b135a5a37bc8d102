"""Finding files, opening archives and keeping prepared work."""

import io
import os
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor

import official_files as files
import pytest
from official_files import load_text, load_tokens, tar_bytes, write

from seqarena.datasets import prepared
from seqarena.datasets.store import DataStore
from seqarena.datasets.text.corpora import load_vocabulary
from seqarena.utils.errors import InputError


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_folders_come_from_the_environment_and_are_left_alone_until_needed(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQARENA_DATA", str(tmp_path / "typo"))
    monkeypatch.setenv("SEQARENA_CACHE", str(tmp_path / "cache"))
    store = DataStore()
    assert (store.data_dir, store.cache) == (tmp_path / "typo", tmp_path / "cache")
    assert DataStore(tmp_path).data_dir == tmp_path
    with pytest.raises(InputError, match=r"typo does not exist.*--data-dir"):
        store.locate("mnist", "test")
    assert contents(tmp_path) == {}


def test_a_missing_file_says_where_to_put_it(tmp_path):
    with pytest.raises(
        InputError, match=r"OFFLINE.*Put ptb\.test\.txt or simple-examples\.tgz in DIR/ptb/.*--data-dir"
    ):
        DataStore().locate("ptb-word", "test")
    with pytest.raises(InputError) as error:
        DataStore(tmp_path).locate("ptb-word", "test")
    assert f"in {tmp_path / 'ptb'}" in str(error.value)


@pytest.mark.parametrize("place", ["", "ptb", "simple-examples/data", "ptb/simple-examples/data"])
def test_files_are_found_where_unpacking_leaves_them(tmp_path, place):
    path = write(tmp_path / place / "ptb.test.txt", " a \n")
    assert DataStore(tmp_path).locate("ptb-word", "test").paths == (path,)


def test_one_data_sets_parquet_file_is_not_taken_for_anothers(tmp_path):
    for folder in ("", "glue"):
        write(tmp_path / folder / "validation-00000-of-00001.parquet", "")
    store = DataStore(tmp_path)
    assert store.locate_here("lambada", "valid") is None
    assert store.locate_here("glue-rte", "dev") is None


def test_an_archive_decides_nothing_about_where_files_go(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQARENA_CACHE", str(tmp_path / "a/b/cache"))
    members = {"../../../../ptb.test.txt": " up \n", f"{tmp_path}/ptb.train.txt": " absolute \n", "../other": "x"}
    buffer = io.BytesIO(tar_bytes(members))
    with tarfile.open(fileobj=buffer, mode="a") as tar:
        link = tarfile.TarInfo("ptb.valid.txt")
        link.type, link.linkname = tarfile.SYMTYPE, str(write(tmp_path / "private", " private \n"))
        tar.addfile(link)
    write(tmp_path / "data/simple-examples.tgz", buffer.getvalue())
    store, before = DataStore(tmp_path / "data"), contents(tmp_path)
    assert [load_text(store, "ptb-word", split).text for split in ("test", "train")] == [" up \n", " absolute \n"]
    assert store.locate_here("ptb-word", "valid") is None
    written = [path for path, content in contents(tmp_path).items() if content and before.get(path) != content]
    assert all(path.is_relative_to(store.cache) for path in written)


@pytest.mark.parametrize("damage", [lambda content: content[:-40], lambda content: content[:-8] + bytes(8)])
@pytest.mark.parametrize(("name", "archive"), [("lambada", "lambada-dataset.tar.gz"), ("text8", "text8.zip")])
def test_a_damaged_archive_is_named_and_nothing_of_it_is_kept(tmp_path, name, archive, damage):
    files.write_lambada(tmp_path, packed=True)
    files.write_text8(tmp_path, packed=True)
    write(tmp_path / name / archive, damage((tmp_path / name / archive).read_bytes()))
    store = DataStore(tmp_path)
    with pytest.raises(InputError, match=f"Cannot read .*{archive}"):
        load_text(store, name, "train")
    assert not any(contents(store.cache).values())


def test_counts_alone_do_not_make_data_official(tmp_path):
    def origin(tokens):
        write(tmp_path / "wiki.valid.tokens", " a" * (tokens - 1) + " \n")
        return load_text(DataStore(tmp_path), "wikitext-103", "valid").provenance.origin

    assert [origin(tokens) for tokens in (217_645, 217_646, 217_647)] == ["subset", "modified", "modified"]
    write(tmp_path / "GENERATED", "")
    assert origin(217_646) == "generated"


def test_a_changed_source_is_prepared_again_even_at_the_same_size_and_time(tmp_path):
    store = DataStore(tmp_path)
    for word in "ab":
        os.utime(write(tmp_path / "ptb.train.txt", f" {word} {word} \n"), (0, 0))
        assert load_vocabulary(store, "ptb-word").tokens[0] == word


@pytest.mark.parametrize("small_bytes", [0, 1 << 20])
@pytest.mark.parametrize("file", ["ids.bin", "numbers.bin", "vocabulary.json", "facts.json", "manifest.json"])
@pytest.mark.parametrize("damage", [lambda content: content[:-2], lambda content: content[::-1]])
def test_a_damaged_prepared_entry_is_rebuilt(tmp_path, monkeypatch, small_bytes, file, damage):
    monkeypatch.setattr(prepared, "_SMALL_BYTES", small_bytes)
    files.write_ptb(tmp_path, {"train": ["b a b", "c b"]})
    store = DataStore(tmp_path)
    load_tokens(store, "ptb-word", "train", load_vocabulary(store, "ptb-word"))
    for path in [*store.cache.rglob(file), *store.cache.rglob("facts.json")][: 1 + (file == "numbers.bin")]:
        os.utime(write(path, damage(path.read_bytes())), (0, 0))
    ids = load_tokens(store, "ptb-word", "train", load_vocabulary(store, "ptb-word")).ids
    assert ids.tolist() == [0, 2, 0, 1, 3, 0, 1]


def test_reopening_neither_reads_nor_hashes_large_files(tmp_path, monkeypatch):
    monkeypatch.setattr(prepared, "_SMALL_BYTES", 0)
    files.write_wikitext(tmp_path, packed=True)
    store = DataStore(tmp_path)
    first = load_tokens(store, "wikitext-103", "train", load_vocabulary(store, "wikitext-103"))
    monkeypatch.setattr(prepared, "checksum_of", lambda path: pytest.fail(f"{path} was hashed"))
    second = load_tokens(store, "wikitext-103", "train", load_vocabulary(store, "wikitext-103"))
    assert second.ids.base.filename == first.ids.base.filename


def test_simultaneous_users_prepare_once(tmp_path):
    source, builds = write(tmp_path / "source", "text"), []

    def build(folder):
        builds.append(folder)
        time.sleep(0.1)
        write(folder / "result", "done")

    with ThreadPoolExecutor(3) as pool:
        folders = list(pool.map(lambda _: prepared.prepare(tmp_path / "cache", "set/it", [source], build), range(3)))
    assert len(builds) == 1
    assert [(folder / "result").read_text() for folder in folders] == ["done"] * 3


def test_an_unusable_cache_names_its_setting(tmp_path, monkeypatch):
    files.write_ptb(tmp_path)
    monkeypatch.setenv("SEQARENA_CACHE", str(write(tmp_path / "a-file", "")))
    with pytest.raises(InputError, match="SEQARENA_CACHE"):
        load_vocabulary(DataStore(tmp_path), "ptb-word")
