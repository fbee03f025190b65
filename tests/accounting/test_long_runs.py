"""The short cuts that keep very long runs quick, each against the plain way or a closed form."""

import math
from fractions import Fraction

import numpy as np
import pytest

from dpconf.accounting import gaussian
from dpconf.accounting.accountant import epsilon_bound, estimated_bound, worst_case_bound
from dpconf.accounting.bound import Bound, Method
from dpconf.accounting.pld import mixture, one_pass, running
from dpconf.accounting.pld.pairs import GaussianPair
from dpconf.audit.verdict import Verdict, judge
from dpconf.core import events
from dpconf.core.events import Composed, Gaussian, Laplace, Repeated, Sampled
from dpconf.verify import checker
from dpconf.verify.checker import verify

F = Fraction
DELTA = F(1, 10**6)
LONG_RUN = Repeated(Sampled(F(1, 10**6), Gaussian(F(1, 4))), 10**9)


def test_each_stage_of_a_long_run_is_bracketed_in_one_pass(monkeypatch):
    monkeypatch.setattr(running, "one_direction", lambda *arguments: pytest.fail("a stage was composed anew"))
    monkeypatch.setattr(running, "choose_layout", lambda *arguments: pytest.fail("an FFT was tried"))
    mus = [1e-5] * 5 + [2e-5] * 3
    stages = [[], *([(GaussianPair(mu), 10**8)] for mu in mus)]
    nothing, *found = running.running_brackets(stages, stages, 1e-6, 2e-3)
    assert nothing == (0, 0)
    for stage, (lower, upper) in enumerate(found, 1):
        truth = gaussian.epsilon(1e4 * math.hypot(*mus[:stage]), 1e-6).upper
        assert 0.998 * truth < lower <= truth <= upper < 1.002 * truth


@pytest.mark.parametrize("steps", [100, 10**9])
def test_a_lower_end_alone_lies_just_below_the_truth(steps):
    truth = gaussian.epsilon(1, 1e-6).lower
    assert 0.999 * truth < one_pass.lower_alone([(GaussianPair(steps**-0.5), steps)], 1e-6, 9e-4, 0) <= truth


@pytest.mark.parametrize(
    "event", [LONG_RUN, Sampled(F(1, 2), Composed((Repeated(LONG_RUN.event, 999), Laplace(F(1)))))]
)
def test_an_estimate_is_near_the_bound(event):
    assert estimated_bound(event, DELTA, 3e-3).upper == pytest.approx(worst_case_bound(event, DELTA).upper, rel=0.01)


def test_ends_that_contradict_each_other_settle_nothing():
    assert judge(Bound(1.1, 0.9, DELTA, Method.LOSS_DISTRIBUTION), F(1)) is Verdict.NOT_ESTABLISHED


def test_the_checker_sets_pure_parts_apart_and_charges_them_in_full():
    event = Composed((Repeated(events.Approximate(F(1, 2), DELTA / 4), 2), Gaussian(F(1, 10**8))))
    rest = gaussian.epsilon(1e-4, 5e-7).upper
    assert "the pure ε add up" in verify(event, 1 + F(rest * 1.001), DELTA, most_points=128).detail
    task = checker._Task(event, 1 + F(rest * 0.999), DELTA, lambda *told: None, 128, None)
    assert checker._beside_pure_parts(task) is None


def test_the_checker_proves_the_best_of_scheduled_runs_by_their_curve_alone(monkeypatch):
    monkeypatch.setattr("dpconf.verify.renyi._bound", lambda *arguments: pytest.fail("a divergence was taken"))
    stages = (Repeated(Sampled(F(1, 100), Gaussian(F(10 + stage, 40))), 50) for stage in range(10))
    event = events.BestOf(Composed(tuple(stages)), "geometric", F(10))
    bound = epsilon_bound(event, DELTA)
    assert verify(event, F(bound.upper * 1.01), DELTA, most_points=128, renyi_first=False)
    assert (
        checker._by_profile(checker._Task(event, F(bound.upper * 0.98), DELTA, lambda *told: None, 128, None)) is None
    )


def test_a_rare_and_enormous_loss_leaves_the_checker_its_points():
    far = Sampled(F(1, 10**6), Composed((events.DiscreteLaplace(F(1, 3), 1800), events.DiscreteLaplace(F(1, 100), 36))))
    event = Sampled(F(1, 10), Composed((events.WorstOf((far, events.BoundedRange(F(1, 7)))), Laplace(F(1, 10)))))
    assert verify(event, F(worst_case_bound(event, DELTA).upper * 1.002), DELTA, most_points=2048)


@pytest.mark.parametrize(("mu_squared", "drops_some"), [(F(1, 10**6), True), (F(1), False)])
@pytest.mark.parametrize("replaced", [False, True])
def test_a_mixture_drops_only_the_counts_that_rounding_hides(monkeypatch, mu_squared, drops_some, replaced):
    event = events.GaussianMixture(mu_squared, 400, F(1, 2), replaced=replaced)
    trimmed = mixture.MixturePair.of(event, 1e-19)
    monkeypatch.setattr(mixture, "_LOG_UNSEEN", -math.inf)
    whole = mixture.MixturePair.of(event, 1e-19)
    assert (len(trimmed._means) < len(whole._means)) == drops_some
    with np.errstate(all="ignore"):
        edges = whole.landmarks(1e-100)
        for ours, theirs in zip(trimmed.cells(edges)[:2], whole.cells(edges)[:2], strict=True):
            assert ours == pytest.approx(theirs, abs=1e-8)
