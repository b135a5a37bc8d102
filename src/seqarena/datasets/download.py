"""Fetching one file: with retries, resumption and further sources, and never keeping a bad copy."""

import os
import time
from pathlib import Path
from typing import NamedTuple

import requests
from urllib3.exceptions import HTTPError, MaxRetryError

from seqarena.datasets.entry import HUB, Download
from seqarena.datasets.io.reading import checksum_of
from seqarena.datasets.prepared import writing
from seqarena.utils.console import note, progress
from seqarena.utils.version import __version__

RETRY_WAITS = (1.0, 2.0, 4.0)
_LONGEST_WAIT = 60
_TIMEOUTS = 3.05, 30  # seconds to connect, and to read
_BLOCK_BYTES = 1 << 16
_SIGNATURES = {".zip": b"PK", ".gz": b"\x1f\x8b", ".tgz": b"\x1f\x8b", ".parquet": b"PAR1"}


class DownloadFailed(Exception):
    """Says what went wrong with each source."""


class _RetryableError(DownloadFailed):
    """A failure that another attempt may get past."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


class _Address(NamedTuple):
    url: str
    credentials: dict[str, str]


def download(source: Download, cache: Path, target: Path) -> None:
    with writing(cache, target):
        if target.is_file() and verify_file(source, target) is None:  # another process was quicker
            return
        target.unlink(missing_ok=True)
        # This outlives an interruption, and only a checksum can vouch for bytes from an earlier process.
        partial = target.with_name(f"{target.name}.part")
        if source.checksum is None:
            partial.unlink(missing_ok=True)
        failures = []
        for url in source.urls:
            try:
                address = _address(url)
                url = address.url
                note(f"Downloading {url}")
                _fetch(source, address, partial)
            except DownloadFailed as failure:
                failures.append(f"{url}: {failure}")
            except OSError:
                partial.unlink(missing_ok=True)
                raise
            else:
                partial.replace(target)
                return
        partial.unlink(missing_ok=True)
        raise DownloadFailed("; ".join(failures))


def _address(url: str) -> _Address:
    """With the hub's mirror, offline mode and token. `requests` drops the token on a redirect to another host."""
    if not url.startswith(f"{HUB}/"):
        return _Address(url, {})
    from huggingface_hub import constants, get_token  # slow to import

    if constants.HF_HUB_OFFLINE:
        raise DownloadFailed("HF_HUB_OFFLINE forbids it")
    token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token()
    return _Address(constants.ENDPOINT + url.removeprefix(HUB), {"Authorization": f"Bearer {token}"} if token else {})


def verify_file(source: Download, path: Path) -> str | None:
    """Why the file is not the published one, as far as the catalogue can tell."""
    if source.size not in (None, size := path.stat().st_size):
        return f"{size:,} bytes instead of {source.size:,}"
    if source.checksum is not None:
        return None if checksum_of(path, like=source.checksum) == source.checksum else "wrong checksum"
    with path.open("rb") as file:  # at least keep out a log-in or error page that came with status 200
        suffix = Path(source.file).suffix
        return None if file.read(4).startswith(_SIGNATURES.get(suffix, b"")) else f"not a {suffix} file"


def _fetch(source: Download, address: _Address, partial: Path) -> None:
    inherited = _size(partial) > 0
    _transfer_with_retries(source, address, partial)
    if problem := verify_file(source, partial):
        partial.unlink()
        if not inherited:
            raise DownloadFailed(problem)
        _fetch(source, address, partial)  # the fault may lie in the bytes that were there before


def _transfer_with_retries(source: Download, address: _Address, partial: Path) -> None:
    waits, furthest, flowing = iter(RETRY_WAITS), _size(partial), False
    while True:
        try:
            _transfer(source, address, partial, flowing)
            return
        except _RetryableError as setback:
            if _size(partial) > furthest:  # attempts that get further are free
                waits, furthest, flowing = iter(RETRY_WAITS), _size(partial), True
            wait = next(waits, None)
            if wait is None or setback.wait > _LONGEST_WAIT:
                raise
            note(f"{source.file}: {setback}; trying again")
            time.sleep(max(wait, setback.wait))


def _transfer(source: Download, address: _Address, partial: Path, flowing: bool) -> None:
    """One request for what `partial` still lacks. `flowing` says that this source has already sent something."""
    start = _size(partial)
    headers = {"User-Agent": f"seqarena/{__version__}", "Accept-Encoding": "identity"} | address.credentials
    if start:
        headers["Range"] = f"bytes={start}-"
    try:
        with requests.get(address.url, headers=headers, stream=True, timeout=_TIMEOUTS) as response:
            status = response.status_code
            continues = status == 206 and response.headers.get("Content-Range", "").startswith(f"bytes {start}-")
            if start and status in (206, 416) and not continues:
                partial.unlink()
                raise _RetryableError("the server could not resume")
            if status in (408, 429) or status >= 500:
                after = response.headers.get("Retry-After", "")
                raise _RetryableError(f"HTTP {status}", int(after) if after.isdecimal() else 0)
            if status != 200 and not continues:
                raise DownloadFailed(f"HTTP {status}")
            _save(source, response, partial, start if continues else 0)
    except requests.ConnectionError as error:
        # A host that was never reached means no network or a dead link, and waiting cures neither.
        if not flowing and error.args and isinstance(error.args[0], MaxRetryError):
            cause = (
                "its certificate was refused" if isinstance(error, requests.exceptions.SSLError) else "no connection"
            )
            raise DownloadFailed(cause) from error
        raise _RetryableError("the connection broke") from error
    except (requests.Timeout, HTTPError) as error:
        raise _RetryableError("the transfer was cut off") from error
    except requests.RequestException as error:
        raise DownloadFailed(type(error).__name__) from error


def _save(source: Download, response: requests.Response, partial: Path, start: int) -> None:
    length = response.headers.get("Content-Length", "")
    total = start + int(length) if length.isdecimal() else source.size
    with partial.open("ab" if start else "wb") as file, progress(source.file, total, start) as bar:
        for block in response.raw.stream(_BLOCK_BYTES, decode_content=False):
            file.write(block)
            bar.advance(len(block))
            if source.size is not None and bar.done > source.size:
                return  # it is the wrong file, however long it goes on
        file.flush()
        os.fsync(file.fileno())
    if total is not None and bar.done < total:
        raise _RetryableError("the transfer was cut off")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
