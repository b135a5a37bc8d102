"""Linear models of whole sequences and of texts, and the ridge regression that they share with those of series."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float, Shaped
from numpy import ndarray

from seqarena.tasks.base import Indices, spread_over

Answers = Callable[[str, Indices], Shaped[ndarray, "example ..."]]
"""From a set's name and some of its examples to labels, or to values in the user's units."""
Candidate = tuple[str, Sequence[Answers]]
"""What a baseline is, in words; and its variants, among which validation chooses."""
Steps = Float[ndarray, "step feature"]

MOST_EXAMPLES, MOST_FEATURES, MOST_CLASSES = 20_000, 1024, 100
_PENALTIES = (1e-5, 1e-3, 3e-2, 1.0)  # in units of the features' mean sum of squares
_TEXT_PENALTIES = (0.1, 1.0, 10.0)
_STRETCHES = 16
_MOST_CHARACTERS = {"word": 10_000_000, "char": 1_000_000}


def some_of(size: int, most: int = MOST_EXAMPLES) -> Indices:
    return spread_over(size, min(size, most))


def ridge(
    features: Callable[[str, Indices], Any], training: Any, targets: ndarray, penalties: Sequence[float] = ()
) -> list[Answers]:
    """One for each penalty. Labels are regressed as one-hot rows. `training` are the features of the `targets`."""
    from sklearn.linear_model import Ridge  # slow to import

    labels = np.unique(targets) if targets.ndim == 1 else None
    if labels is not None and len(labels) > MOST_CLASSES:
        return []

    def answers(model: Any, name: str, indices: Indices) -> Shaped[ndarray, "example ..."]:
        outputs = model.predict(features(name, indices)).reshape(len(indices), -1)
        return outputs if labels is None else labels[outputs.argmax(axis=1)]

    outputs = (targets if labels is None else targets[:, None] == labels).astype(np.float64)
    penalties = penalties or [share * (len(training) * training.var(axis=0).mean() or 1) for share in _PENALTIES]
    return [partial(answers, Ridge(penalty).fit(training, outputs)) for penalty in reversed(penalties)]


def of_sequences(
    steps_of: Callable[[str, Indices], Iterator[Steps]],
    examples: Indices,
    targets: ndarray,
    lengths: Indices,
    width: int,
) -> Iterator[Candidate]:
    def fitted(summary: Callable[[Steps], ndarray]) -> list[Answers]:
        def features(name: str, indices: Indices) -> Float[ndarray, "example feature"]:
            return np.array([summary(steps).ravel() for steps in steps_of(name, indices)], np.float64)

        return ridge(features, features("train", examples), targets)

    if not np.ptp(lengths) and lengths[0] * width <= MOST_FEATURES:
        yield "a linear model of all steps", fitted(np.asarray)
    if count := min(_STRETCHES, MOST_FEATURES // (2 * width), max(1, int(np.median(lengths)) // 4)):
        where = f" in {count} stretches" * (count > 1)
        yield f"a linear model of each input's mean and deviation{where}", fitted(partial(_moments, count))


def _moments(count: int, steps: Steps) -> Float[ndarray, "2 stretch feature"]:
    starts = np.arange(count) * len(steps) // count
    sizes = np.maximum(np.diff(starts, append=len(steps)), 1)[:, None]
    mean, squares = (np.add.reduceat(each, starts, dtype=np.float64) / sizes for each in (steps, steps**2))
    return np.stack([mean, np.sqrt(np.maximum(squares - mean**2, 0))])


def of_texts(rows_of: Callable[[str], Sequence[tuple[str, ...]]], targets: ndarray, by_character: bool) -> Candidate:
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import

    def texts(name: str, indices: Indices) -> list[str]:
        rows = rows_of(name)
        return [" ".join(rows[index]) for index in indices.tolist()]

    unit, longest = ("char", 4) if by_character else ("word", 2)
    usual_length = float(np.mean(list(map(len, texts("train", some_of(len(targets), 1000))))))
    examples = some_of(len(targets), min(MOST_EXAMPLES, 1 + int(_MOST_CHARACTERS[unit] / usual_length)))
    cutting = {"lowercase": False} if by_character else {"token_pattern": r"\w+|\S"}
    weights = TfidfVectorizer(
        analyzer=unit, ngram_range=(1, longest), sublinear_tf=True, max_features=50_000, **cutting
    )
    training = weights.fit_transform(texts("train", examples))
    variants = ridge(lambda *some: weights.transform(texts(*some)), training, targets[examples], _TEXT_PENALTIES)
    return f"a linear model of {'runs of 1 to 4 characters' if by_character else 'words and their pairs'}", variants
