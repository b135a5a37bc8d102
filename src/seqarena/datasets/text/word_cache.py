"""Spares a byte-level BPE the words that it has met. Splitting them off is most of its own time."""

import json
from array import array
from collections.abc import Sequence
from itertools import repeat

import numpy as np
import tokenizers
from jaxtyping import Int32, Int64
from numpy import ndarray

from seqarena.datasets.text.characters import IS_BLANK

_MAY_END_A_BLANK = np.isin(np.arange(256), [chr(code).encode()[-1] for code in np.flatnonzero(IS_BLANK)])
_NEW = b"new"
_MOST_WORDS, _MOST_BYTES = 500_000, 10_000_000


def cuts_at_blanks(backend: tokenizers.Tokenizer) -> bool:
    """Whether it has GPT-2's rule and no other, so that no token goes on from a word into the blanks after it."""
    parts = json.loads(backend.to_str())
    rule = parts["pre_tokenizer"] or {}
    return (
        (rule.get("type"), rule.get("use_regex"), rule.get("add_prefix_space")) == ("ByteLevel", True, False)
        and (parts["model"]["type"], parts["normalizer"]) == ("BPE", None)
        and all(token["special"] for token in parts["added_tokens"])
    )


class WordCache:
    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        self._backend, self._bytes = backend, 0
        self._ids: dict[bytes, bytes] = {}

    def ids_of(self, texts: Sequence[str]) -> list[Int32[ndarray, " _token"]]:
        words, numbers, firsts = _words([text.encode() for text in texts])
        of_words = self._looked_up(words)
        sizes = np.fromiter(map(len, of_words), np.int64, len(words)) // 4
        ends = np.r_[0, sizes[numbers].cumsum()]
        places = np.repeat(sizes.cumsum()[numbers] - ends[1:], sizes[numbers]) + np.arange(ends[-1])
        return np.split(np.frombuffer(b"".join(of_words), np.int32)[places], ends[firsts[1:]])

    def _looked_up(self, words: Sequence[bytes]) -> list[bytes]:
        if len(self._ids) > _MOST_WORDS or self._bytes > _MOST_BYTES:
            self._ids, self._bytes = {}, 0
        found = list(map(self._ids.get, words, repeat(_NEW)))
        if new := [place for place, ids in enumerate(found) if ids is _NEW]:
            texts = [words[place].decode() for place in new]
            for place, each in zip(new, self._backend.encode_batch_fast(texts, add_special_tokens=False), strict=True):
                found[place] = self._ids[words[place]] = array("i", each.ids).tobytes()
                self._bytes += len(words[place])
        return found


def _words(texts: Sequence[bytes]) -> tuple[list[bytes], Int32[ndarray, " word"], Int64[ndarray, " text"]]:
    """The different ones, each with the blanks before it; the number of each among those; and each text's first."""
    import pyarrow  # a corpus that is reopened starts sooner without it

    data, starts = np.frombuffer(b"".join(texts), np.uint8), np.cumsum([0, *map(len, texts)])
    is_edge = np.zeros(len(data) + 1, bool)
    is_edge[1:-1] = ((data[1:] == ord(" ")) | (data[1:] == ord("\n"))) & ~_MAY_END_A_BLANK[data[:-1]]
    is_edge[starts] = True
    edges = np.flatnonzero(is_edge)
    buffers = [None, pyarrow.py_buffer(edges), pyarrow.py_buffer(data)]
    found = pyarrow.Array.from_buffers(pyarrow.large_binary(), len(edges) - 1, buffers).dictionary_encode()
    numbers = np.frombuffer(found.indices.buffers()[1] or b"", np.int32, len(found))
    return found.dictionary.to_pylist(), numbers, np.searchsorted(edges, starts[:-1])
