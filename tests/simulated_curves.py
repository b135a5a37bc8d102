"""Scaling curves with a known truth, and the noise of real ones."""

import numpy as np

from seqarena.analysis.scaling.curves import Curve, Point

UNITS = 40


def true_loss(cost):
    """It falls from 2.9 to 2.1 over two orders of magnitude, and bends."""
    return 1.4 + 1.5 * (cost / 1e10) ** -0.165


def simulated(generator, sizes, seeds, saves=(1, 1), misfit=0.0):
    """A model's curve and its rival's. The model saves a factor that goes from one of `saves` to the other.

    Seeds move a loss by 0.4%, half of it alike for both. The test set moves all by 1%, and a layer's by 0.1%. A size
    leaves the curve by 0.3% for both, and by `misfit` for each alone.
    """
    costs = np.geomspace(1e10, 1e12, sizes)
    of_seed, of_size = generator.normal(0, 0.003, (sizes, seeds)), generator.normal(0, 0.003, sizes)
    of_units = generator.normal(0, 0.01 * UNITS**0.5, UNITS)
    curves = []
    for factors in (np.geomspace(*saves, sizes), np.ones(sizes)):
        units = of_units + generator.normal(0, 0.001 * UNITS**0.5, UNITS)
        means = true_loss(costs * factors) * np.exp(of_size + generator.normal(0, misfit, sizes) + units.mean())
        losses = means[:, None] * np.exp(of_seed + generator.normal(0, 0.003, (sizes, seeds)))
        points = [
            Point(size, cost, dict(enumerate(own)), own.mean() * (units - units.mean()))
            for size, (cost, own) in enumerate(zip(costs, losses, strict=True))
        ]
        curves.append(Curve.through(points))
    return curves
