"""Downloads, from a server that each test starts on the loopback interface."""

import hashlib
import importlib
import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from official_files import load_text, parquet_bytes, write, zip_bytes

from seqarena.api.data import data
from seqarena.datasets import download
from seqarena.datasets.catalog import CATALOGUE
from seqarena.datasets.entry import Download, on_hub
from seqarena.datasets.store import DataStore
from seqarena.utils.errors import InputError

TEXT = "".join(f" line {number} \n" for number in range(100))
BODY = TEXT.encode()
WRONG = BODY.replace(b"line", b"lime")
PARQUET = "wikitext-103-v1/test-00000-of-00001.parquet"


def reply(status=200, body=BODY, sent=None, ranges=True, **headers):
    """One scripted answer. `sent` cuts the body off after that many bytes."""
    return SimpleNamespace(status=status, body=body, sent=sent, ranges=ranges, headers=headers)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.server.requests.append((self.path, start))
        self.server.tokens.append((self.headers["Host"], self.headers["Authorization"]))
        script = self.server.scripts.get(self.path, [reply(404)])
        answer = script.pop(0) if len(script) > 1 else script[0]
        status, body, headers = answer.status, answer.body, dict(answer.headers)
        if status is None:
            return
        if status == 200 and start and answer.ranges:
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            status, body = 206 if start < len(body) else 416, body[start:]
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body[: answer.sent])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """Leaves WikiText-103's test split as the whole catalogue, with two sources on this server."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.scripts, server.requests, server.waits, server.tokens = {}, [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        wikitext = CATALOGUE["wikitext-103"]
        for name in list(CATALOGUE):
            monkeypatch.delitem(CATALOGUE, name)

        def publish(*downloads):
            entry = replace(wikitext, downloads=downloads, parts={"test": wikitext.parts["test"]})
            monkeypatch.setitem(CATALOGUE, wikitext.name, entry)

        server.publish = publish
        urls = (f"{server.url}/first", f"{server.url}/second")
        server.file = Download("wiki.test.tokens", urls, hashlib.md5(BODY).hexdigest(), len(BODY))
        publish(server.file)
        monkeypatch.delenv("SEQARENA_OFFLINE")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "time", SimpleNamespace(sleep=server.waits.append))
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def text(data_dir=None):
    return load_text(DataStore(data_dir), "wikitext-103", "test").text


def cached():
    return [path for path in DataStore().cache.rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_first_use_downloads_once_through_a_redirect_and_not_into_the_data_folder(server, tmp_path):
    server.scripts = {"/first": [reply(302, b"", Location="/moved")], "/moved": [reply()]}
    assert text(tmp_path) == text() == TEXT
    assert server.requests == [("/first", 0), ("/moved", 0)]
    assert not list(tmp_path.iterdir())


def test_a_local_file_is_neither_downloaded_nor_held_to_the_checksum(server, tmp_path):
    write(tmp_path / "wiki.test.tokens", " mine \n")
    assert (text(tmp_path), server.requests) == (" mine \n", [])


def test_offline_asks_no_server(server, monkeypatch):
    monkeypatch.setenv("SEQARENA_OFFLINE", "1")
    with pytest.raises(InputError, match="SEQARENA_OFFLINE"):
        text()
    assert server.requests == []


@pytest.mark.parametrize("refusal", [reply(403), reply(404), reply(body=WRONG), reply(429, Retry_After=3600)])
def test_a_final_refusal_goes_straight_to_the_second_source(server, refusal):
    server.scripts = {"/first": [refusal], "/second": [reply()]}
    assert text() == TEXT
    assert (server.requests, server.waits) == ([("/first", 0), ("/second", 0)], [])


def test_a_busy_server_is_given_the_time_it_asks_for(server):
    server.scripts = {"/first": [reply(429, Retry_After=7), reply(503), reply(None), reply()]}
    assert (text(), server.waits) == (TEXT, [7, 2, 4])


def test_a_cut_off_body_is_resumed_for_as_long_as_it_grows(server):
    server.scripts = {"/first": [reply(sent=100)]}
    assert text() == TEXT
    assert server.requests == [("/first", start) for start in range(0, len(BODY), 100)]


def test_a_server_that_ignores_ranges_starts_again(server):
    server.scripts = {"/first": [reply(sent=100), reply(ranges=False)]}
    assert text() == TEXT
    assert server.requests == [("/first", 0), ("/first", 100)]


@pytest.mark.parametrize(("left", "starts"), [(BODY[:300], [300]), (WRONG[:300], [300, 0]), (BODY, [len(BODY), 0])])
def test_an_interrupted_download_is_taken_up_by_the_next_process(server, left, starts):
    write(DataStore().cache / "downloads/wikitext-103/wiki.test.tokens.part", left)
    server.scripts = {"/first": [reply()]}
    assert text() == TEXT
    assert server.requests == [("/first", start) for start in starts]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (reply(403), "HTTP 403"),
        (reply(429), "HTTP 429"),
        (reply(sent=100, ranges=False), "the transfer was cut off"),
        (reply(body=WRONG), "wrong checksum"),
        (reply(body=b"<html>"), "6 bytes instead of"),
        (reply(302, b"", Location="/first"), "TooManyRedirects"),
    ],
)
def test_failure_leaves_nothing_and_says_where_to_put_the_file(server, answer, cause):
    server.scripts = {"/first": [answer], "/second": [answer]}
    with pytest.raises(InputError, match=f"first: {cause}.*second: {cause}.*Put wiki.test.tokens in .*--data-dir"):
        text()
    assert cached() == []


def test_a_host_that_cannot_be_reached_is_not_tried_again(server):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        server.publish(replace(server.file, urls=(f"http://127.0.0.1:{silent.getsockname()[1]}/file",)))
        with pytest.raises(InputError, match="no connection"):
            text()
    assert server.waits == []


def test_a_name_that_does_not_resolve_is_not_tried_again(server, monkeypatch):
    def unresolved(*_):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    monkeypatch.setattr(socket, "getaddrinfo", unresolved)
    with pytest.raises(InputError, match="no connection"):
        text()
    assert server.waits == []


def test_an_archive_is_downloaded_and_opened(server):
    archive = zip_bytes({"wikitext-103/wiki.test.tokens": TEXT})
    checksum = hashlib.sha256(archive).hexdigest()
    server.publish(Download("wikitext-103-v1.zip", server.file.urls, checksum, holds=("wiki.test.tokens",)))
    server.scripts = {"/first": [reply(body=archive)]}
    assert text() == TEXT


def test_parquet_stands_in_for_an_archive_whose_link_gives_a_web_page(server):
    archive = Download("wikitext-103-v1.zip", (f"{server.url}/zip",), holds=("wiki.test.tokens",))
    server.publish(archive, Download(PARQUET, (f"{server.url}/parquet",)))
    server.scripts = {"/zip": [reply(body=b"<html>")], "/parquet": [reply(body=parquet_bytes(text=["", " a \n"]))]}
    assert text() == " \n a \n"


def test_only_fetch_downloads_and_it_repairs_what_verify_finds(server, tmp_path):
    server.scripts = {"/first": [reply()]}
    assert [data(action)[0]["state"] for action in ("status", "verify")] == ["absent", "absent"]
    assert server.requests == []
    assert [data("fetch", "wikitext-103")[0]["state"] for _ in range(2)] == ["present", "present"]
    assert len(server.requests) == 1
    (file,) = cached()
    write(file, WRONG)
    (row,) = data("verify")
    assert (row["ok"], row["state"]) == (False, "damaged")
    assert "seqarena data fetch wikitext-103" in row["detail"]
    assert f"--data-dir {tmp_path}" in data("verify", "wikitext-103", data_dir=tmp_path)[0]["detail"]
    data("fetch", "wikitext-103")
    assert text() == TEXT


def test_a_sample_serves_until_the_whole_is_fetched(server, tmp_path, monkeypatch):
    entry = CATALOGUE["wikitext-103"]
    part = replace(entry.parts["test"], forms=(("wiki.test.tokens",), ("head.txt",)))
    monkeypatch.setitem(CATALOGUE, entry.name, replace(entry, parts={"test": part}, samples=("head.txt",)))
    write(tmp_path / "head.txt", " line \n")
    server.scripts = {"/first": [reply()]}
    assert text(tmp_path) == " line \n"
    data("fetch", "wikitext-103", data_dir=tmp_path)
    assert text(tmp_path) == TEXT


@pytest.fixture
def mirror(server):
    """Makes the server the hub's mirror. The hub's library reads its settings when it is imported."""
    constants = pytest.importorskip("huggingface_hub.constants")
    server.publish(on_hub("some/one", "wiki.test.tokens"))
    usual = {"HF_ENDPOINT": f"{server.url}/", "HF_TOKEN": "made-up", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "0"}
    with pytest.MonkeyPatch.context() as patch:

        def configure(offline):
            for name, value in (usual | {"HF_HUB_OFFLINE": str(int(offline)), "no_proxy": "*"}).items():
                patch.setenv(name, value)
            assert server.url == importlib.reload(constants).ENDPOINT

        yield configure
    importlib.reload(constants)


def test_the_hub_s_token_goes_to_its_mirror_and_to_no_other_host(server, mirror):
    mirror(offline=False)
    path, elsewhere = "/datasets/some/one/resolve/main/wiki.test.tokens", f"localhost:{server.server_port}"
    server.scripts = {path: [reply(302, b"", Location=f"http://{elsewhere}/stored")], "/stored": [reply()]}
    assert load_text(DataStore(), "wikitext-103", "test").text == TEXT
    assert server.tokens == [(server.url.removeprefix("http://"), "Bearer made-up"), (elsewhere, None)]


def test_the_hub_s_offline_mode_forbids_the_hub_alone(server, mirror):
    mirror(offline=True)
    with pytest.raises(InputError, match="HF_HUB_OFFLINE forbids"):
        DataStore().locate("wikitext-103", "test")
    server.publish(server.file)
    server.scripts = {"/first": [reply()]}
    DataStore().locate("wikitext-103", "test")
    assert server.tokens == [(server.url.removeprefix("http://"), None)]
