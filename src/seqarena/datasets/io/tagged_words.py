"""Tells CoNLL's layout by its content: a word and its tags on each line, and a blank line after each sentence."""

import re
from collections import Counter
from itertools import pairwise

_SPAN_TAG = re.compile(r"O|([BIESLU])(?:[-_]\S+)?")
_MOSTLY = 0.9
_FEWEST_SENTENCES, _LONGEST_SENTENCE, _LONGEST_WORD = 3, 100, 12  # the last two on average


def holds_tagged_words(start: str) -> bool:
    """`start` may end in the middle of a line."""
    lines = [line.split() for line in start.strip().split("\n")[:-1] if not line.startswith("# ")]
    rows = [line for line in lines if line]
    sentences = sum(bool(before and not line) for before, line in pairwise(lines))
    if not sentences or len(rows) < 2 * sentences:
        return False  # a table, or one with a blank line after each row
    width, count = Counter(map(len, rows)).most_common(1)[0]
    if width < 2 or count < _MOSTLY * len(rows):
        return False
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    words = next((column for column in columns[:2] if _are_words(column)), None)
    if words is None:
        return False
    tags = columns[columns.index(words) + 1 :]
    if any(map(_are_spans, tags)):
        return True
    is_in_sentences = sentences >= _FEWEST_SENTENCES and len(rows) <= _LONGEST_SENTENCE * (sentences + 1)
    unlike_words = (column for column in tags if "\t" in start or "".join(column).isupper())
    return is_in_sentences and any(_are_tags(column, words) for column in unlike_words)


def _is_word(cell: str) -> bool:
    return not any(map(str.isdigit, cell))


def _are_words(column: tuple[str, ...]) -> bool:
    return 2 * sum(map(_is_word, column)) > len(column) and sum(map(len, column)) <= _LONGEST_WORD * len(column)


def _are_spans(column: tuple[str, ...]) -> bool:
    """As in O, B-PER and I-PER."""
    matches = [match for cell in column if (match := _SPAN_TAG.fullmatch(cell))]
    return len(matches) >= _MOSTLY * len(column) and any(match[1] and len(match[0]) > 1 for match in matches)


def _are_tags(column: tuple[str, ...], words: tuple[str, ...]) -> bool:
    """Such as parts of speech: a few names that are no words of the text, as the ends of a poem's lines would be."""
    names = set(column)
    is_few = 1 < len(names) <= min(len(set(words)), len(column) / 3)
    return is_few and 2 * len(names.intersection(words)) < len(names) and _are_words(column)
