"""The fit of a scaling study, on curves whose truth is known. `-rP` prints the rates."""

import math

import numpy as np
import pytest
from simulated_curves import simulated

from seqarena.analysis.scaling.curves import Curve, Point, error_of
from seqarena.analysis.scaling.savings import saving

STUDIES = 200  # they measure a rate of 5% to 1.5 points, and the bounds below are three times that


def curve(law, costs=(1e9, 1e10, 1e11, 1e12, 1e13)):
    return Curve.through([Point(size, cost, {0: law(cost), 1: law(cost)}) for size, cost in enumerate(costs)])


def power_law(cost):
    return 20 * cost**-0.08


def savings(*design, **truth):
    generator = np.random.default_rng(0)
    return [saving(*simulated(generator, *design, **truth)) for _ in range(STUDIES)]


def test_a_power_law_gives_its_exponent_and_predicts_its_largest_size():
    found = curve(power_law)
    assert (found.exponent.mean, found.predicted) == pytest.approx((0.08, power_law(1e13)))


def test_a_saving_is_read_only_where_both_curves_were_measured():
    found = saving(curve(lambda cost: power_law(3 * cost)), curve(power_law))
    assert found.losses == pytest.approx((power_law(3e9), power_law(1e13)))
    assert (found.mean.value, found.growth.value) == pytest.approx((3, 1))
    assert found.growth.p_value == 1


def test_a_steeper_curve_saves_more_and_more():
    found = saving(curve(lambda cost: power_law(1e9) * (cost / 1e9) ** -0.16), curve(power_law))
    assert (found.first.value, found.mean.value, found.last.value) == pytest.approx((1, 10, 100), rel=1e-3)


@pytest.mark.parametrize("law", [lambda cost: power_law(1e5 * cost), lambda cost: 3.0, lambda cost: cost**0.05])
def test_there_is_no_saving_without_a_common_loss_or_on_a_curve_that_does_not_fall(law):
    assert saving(curve(law), curve(power_law)) is None


def test_curves_that_barely_overlap_give_no_trend():
    assert saving(curve(lambda cost: power_law(5000 * cost)), curve(power_law)).growth is None


def test_the_error_of_one_seed_is_that_of_ordinary_least_squares():
    from scipy.stats import linregress

    x, y = np.arange(4.0), np.array([1.0, 0.8, 0.75, 0.5])
    found = Curve.through([Point(at, math.exp(at), {0: math.exp(each)}) for at, each in enumerate(y)])
    line = linregress(x, y)
    assert error_of([(found, found.weights(0))]) == pytest.approx((line.intercept_stderr, 2))
    assert found.exponent.half_width == pytest.approx(4.3027 * line.stderr, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sizes", "seeds", "factor", "misfit"),
    [(3, 3, 1, 0), (6, 3, 1, 0), (4, 3, 1.4, 0), (6, 1, 1.4, 0.005), (6, 3, 4, 0.005)],
)
def test_intervals_cover_a_constant_factor_and_find_no_trend_in_it(sizes, seeds, factor, misfit):
    found = savings(sizes, seeds, saves=(factor, factor), misfit=misfit)
    covered = np.mean([each.mean.low <= factor <= each.mean.high for each in found])
    trends = np.mean([each.growth is not None and each.growth.p_value <= 0.05 for each in found])
    decided = np.mean([each.mean.p_value <= 0.05 for each in found])
    print(f"covered {covered:.1%}, a gap in {decided:.1%}, a trend in {trends:.1%}")
    assert covered >= 0.9
    assert trends <= 0.1
    assert decided <= 0.1 if factor == 1 else decided >= 0.85


@pytest.mark.slow
def test_a_gap_that_doubles_is_found_to_grow():
    grew = np.mean([each.growth.p_value <= 0.05 and each.growth.value > 1 for each in savings(6, 3, saves=(1, 2))])
    print(f"found in {grew:.1%}")
    assert grew >= 0.9
