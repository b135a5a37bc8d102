"""How often verdicts are wrong, and how often a real gap is found. `-rP` shows the figures."""

import numpy as np
import pytest
from simulated_studies import EXAMPLES, NOISES, Studies, scores_and_deviations, share, totals

from seqarena.analysis.verdicts.power import advise
from seqarena.core.batch import Batch, Scored
from seqarena.core.units import Units
from seqarena.metrics.classification import ACCURACY, F1
from seqarena.metrics.jackknife import Jackknife
from seqarena.metrics.regression import MSE

STUDIES = 1200  # a rate of 5% is then measured to within about 0.6%
METRICS = {"mean": MSE, "accuracy": ACCURACY, "f1": F1}
DECIDED = ("better", "worse")


@pytest.mark.parametrize("name", METRICS)
def test_the_simulation_feeds_verdicts_what_scoring_would(name):
    studies, metric = Studies(name, "both", 1), METRICS[name]
    merit, positive = studies.merits(1)[0, 0, 0], studies.positive.ravel()
    jackknife = Jackknife([metric], Units("examples", EXAMPLES, lambda ids: ids))
    batch = Batch(np.zeros((EXAMPLES, 1)), positive.astype(int))
    jackknife.add(Scored(batch, merit, (positive == (merit > 0)).astype(int)), np.arange(EXAMPLES))
    assert jackknife.deviations()[metric.name] == pytest.approx(
        scores_and_deviations(*totals(name, merit, positive))[1]
    )


@pytest.mark.slow
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("metric", METRICS)
def test_identical_models_tie_and_a_gap_of_four_standard_errors_is_found(metric, noise):
    studies = Studies(metric, noise, STUDIES)
    three, five = studies.merits(3), studies.merits(5)
    false = [share(studies.judged(merits), *DECIDED) for merits in (three, five)]
    found = share(studies.judged(studies.apart(five, 4)), "better")
    print(f"false verdicts with 3 seeds {false[0]:.1%}, with 5 {false[1]:.1%}; the gap is found in {found:.1%}")
    assert max(false) <= 0.07
    assert found >= 0.8


def test_seeds_alone_would_tell_identical_models_apart():
    studies = Studies("accuracy", "test set", 300)
    false = share(studies.judged(studies.merits(3), seeds_alone=True), *DECIDED)
    print(f"false verdicts: {false:.1%}")
    assert false > 0.5


def followed(studies, shift):
    """The first studies' verdicts, and those of the new studies that were advised for lack of seeds."""
    shift = np.array([shift, 0])[:, None, None]
    first, second = list(studies.judged(studies.merits(3) + shift)), []
    for index, test_result in enumerate(first):
        if (advice := advise(test_result, 3, 1)) and advice.lacking == "seeds":
            which = slice(index, index + 1)
            second += studies.judged(studies.merits(advice.seeds, which) + shift, which)
    return first, second


@pytest.mark.parametrize("noise", ["seeds", "both"])
@pytest.mark.slow
def test_the_advised_study_is_wrong_no_more_often_than_the_first(noise):
    first, second = followed(Studies("mean", noise, STUDIES), 0)
    at_first, advised = share(first, *DECIDED), share(second, *DECIDED)
    either = at_first + advised * len(second) / len(first)
    print(f"false verdicts: first {at_first:.1%}, advised {advised:.1%}, either {either:.1%}")
    assert len(second) > STUDIES / 2
    assert advised <= 0.065


@pytest.mark.slow
def test_adding_seeds_until_a_verdict_appears_is_what_the_advice_avoids():
    studies = Studies("mean", "seeds", 600)
    merits = studies.merits(10)
    looks = [[each.verdict in DECIDED for each in studies.judged(merits[:, :, :seeds])] for seeds in range(3, 11)]
    print(f"false verdicts: {np.any(looks, axis=0).mean():.1%}")
    assert np.any(looks, axis=0).mean() > 0.12


def test_the_advised_study_mostly_finds_a_real_gap():
    first, second = followed(Studies("mean", "seeds", 400), 0.3)
    print(f"found at first {share(first, 'better'):.1%}, and of the rest {share(second, 'better'):.1%}")
    assert share(first, "better") < 0.3
    assert share(second, "better") > 0.75


@pytest.mark.parametrize(("noise", "lacking"), [("seeds", "seeds"), ("test set", "test data")])
def test_the_advice_names_the_noise_that_hides_a_gap(noise, lacking):
    studies = Studies("accuracy", noise, 300)
    advised = [advice for each in studies.judged(studies.merits(5)) if (advice := advise(each, 5, 1))]
    assert np.mean([advice.lacking == lacking for advice in advised]) > 0.95
