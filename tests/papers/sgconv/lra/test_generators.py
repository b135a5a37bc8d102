"""The generators, against plain forms of the published rules."""

import random
from functools import cache

import numpy as np
import pytest
from long_range_files import OPERATORS, list_operation
from scipy.stats import ks_2samp

from seqarena.papers.sgconv.lra.generators.listops import GeneratedListOps
from seqarena.papers.sgconv.lra.generators.pathfinder import GeneratedPathfinder
from seqarena.papers.sgconv.lra.readers.listops import SYMBOLS, encode, evaluate


@pytest.mark.parametrize(
    ("expression", "value"),
    [("[MAX 1 [MIN 5 2 ] 7 ]", 7), ("[MAX 1 [MIN 5 2 7 ] ]", 2), ("[MED 1 2 ]", 1), ("[SM 7 8 9 ]", 4)],
)
def test_listops_values(expression, value):
    assert evaluate(encode(expression)) == value


def test_listops_brackets_are_encoded():
    assert encode("[MAX 1 [MIN 5 2 ] 7 ]") != encode("[MAX 1 [MIN 5 2 7 ] ]")


def parse(symbols, depth=1):
    """Consume one expression: its value and depth."""
    head = symbols.pop()
    if head.isdigit():
        return int(head), depth
    arguments = []
    while symbols[-1] != "]":
        arguments.append(parse(symbols, depth + 1))
    symbols.pop()
    assert 2 <= len(arguments) <= 10
    return OPERATORS[head]([value for value, _ in arguments]), max(deepest for _, deepest in arguments)


def test_generated_expressions_have_their_labels_at_full_length():
    rows, labels = GeneratedListOps("test", 60, 500, 2000).take(np.arange(60))
    spelt = [[SYMBOLS[symbol] for symbol in row[::-1]] for row in rows]
    values, depths = zip(*map(parse, spelt), strict=True)
    assert (list(values), max(depths), any(spelt)) == (labels.tolist(), 10, False)
    assert all(500 < len(row) < 2000 for row in rows)


def test_generated_lengths_are_those_of_trees_grown_one_node_at_a_time():
    rng = random.Random(0)
    plain = [size for _ in range(500) if 20 < (size := len(list_operation(rng)[0])) < 2000]
    fast = GeneratedListOps("train", 2000, 20, 2000).lengths(np.arange(2000))[:, 0]
    assert ks_2samp(plain, fast).pvalue > 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    "make", [lambda *which: GeneratedListOps(*which, 16, 32), lambda *which: GeneratedPathfinder(*which, 32, 4, 1)]
)
def test_an_example_depends_on_its_split_and_index_alone(make):
    def rows(split, size, indices):
        return [row.tobytes() for row in make(split, size).take(np.array(indices))[0]]

    assert rows("train", 2000, [1500, 3]) == rows("train", 5000, [3, 4000, 1500])[::-2]
    assert len({row for split in ("train", "valid", "test") for row in rows(split, 300, range(300))}) == 900


@cache
def published_scenes(side):
    source = GeneratedPathfinder("test", 0, side, 14, {32: 5, 128: 8}[side])
    return source, source.draw(np.random.default_rng(0), {32: 1600, 128: 600}[side])


def held_out_accuracy(feature, labels):
    """Of the commoner label in each fifth of the feature's range, fitted on one half and scored on the other."""
    bins = np.searchsorted(np.quantile(feature, [0.2, 0.4, 0.6, 0.8]), feature)
    rule = np.array([labels[::2][bins[::2] == number].mean() > 0.5 for number in range(5)])
    return (rule[bins[1::2]] == labels[1::2]).mean()


@pytest.mark.slow
@pytest.mark.parametrize("side", [32, 128])
def test_neither_ink_nor_the_discs_distance_tells_the_label(side):
    source, scenes = published_scenes(side)
    rows, labels = source.present(scenes)
    luck = 3 * 0.5 / np.sqrt(len(scenes) / 2)
    assert abs(labels.mean() - 0.5) < luck
    for feature in (np.sum(rows, axis=1), np.array([abs(scene.discs[0] - scene.discs[1]) for scene in scenes])):
        assert held_out_accuracy(feature, labels) < 0.5 + luck


def test_the_discs_lie_as_far_apart_as_in_the_published_generator():
    # 113 pairs of curves from drewlinsley/pathfinder: 13.6 pixels on average, with a standard error of 0.4.
    assert np.mean([abs(scene.discs[0] - scene.discs[1]) for scene in published_scenes(32)[1]]) == pytest.approx(
        13.6, abs=1.2
    )


@pytest.mark.parametrize("side", [32, 128])
def test_following_the_dashes_gives_the_label(side):
    source, scenes = published_scenes(side)
    for scene in scenes[:200]:
        tails, heads = scene.dashes[~np.isnan(scene.dashes[:, 0])].T
        dash = np.abs(tails - scene.discs[0]).argmin()
        for _ in range(13):
            dash = next(other for other in np.abs(tails - heads[dash]).argsort() if other != dash)
        assert (heads[dash] == scene.discs[1]) == scene.label
    for scene, row in zip(scenes[:20], source.present(scenes[:20])[0], strict=True):
        picture, middles = row.reshape(side, side), np.round(scene.dashes[:28].mean(axis=1))
        assert [picture[round(disc.imag), round(disc.real)] for disc in scene.discs] == [255, 255]
        assert picture[middles.imag.astype(int), middles.real.astype(int)].min() > 0
