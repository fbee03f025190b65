from fractions import Fraction

import pytest

from dpconf.accounting.accountant import epsilon_bound, worst_case_bound
from dpconf.accounting.banding import COARSE_DIGITS, FINE_DIGITS, banded
from dpconf.core import events
from dpconf.core.events import composed, repeated, terms

DELTA = Fraction(1, 10**6)
RATE = Fraction(1, 100)
STEPS = {
    "poisson": lambda mu_squared: events.Sampled(RATE, events.Gaussian(mu_squared)),
    "two examples": lambda mu_squared: events.GaussianMixture(mu_squared, 2, RATE),
    "bounded": lambda mu_squared: events.Bounded((events.Sampled(RATE, events.Gaussian(mu_squared)),)),
}


def schedule(step, stages):
    return composed(repeated(step(Fraction(stages + stage, 4 * stages)), 7) for stage in range(stages))


@pytest.mark.parametrize("name", STEPS)
def test_bands_lose_more_than_their_stages_but_little_more(name):
    whole = schedule(STEPS[name], 101)
    fewer = banded(whole, COARSE_DIGITS)
    assert len(terms(fewer)) <= 17
    assert sum(terms(fewer).values()) == 707
    own, its = (worst_case_bound(event, DELTA) for event in (whole, fewer))
    assert own.upper < its.lower < 1.03 * own.upper


def test_no_stage_gets_more_noise():
    whole = schedule(STEPS["poisson"], 701)

    def ascending(event):
        return sorted(step.event.mu_squared for step, count in terms(event).items() for _ in range(count))

    for before, after in zip(ascending(whole), ascending(banded(whole, FINE_DIGITS)), strict=True):
        assert before <= after <= before * (1 + Fraction(1, 128))


def test_a_schedule_within_a_group_is_found():
    whole = events.Sampled(Fraction(1, 2), schedule(STEPS["poisson"], 101))
    fewer = banded(whole, COARSE_DIGITS)
    assert len(terms(fewer.event)) <= 17
    assert epsilon_bound(whole, DELTA).upper < worst_case_bound(fewer, DELTA).upper


@pytest.mark.parametrize(
    "event",
    [
        schedule(STEPS["poisson"], 30),
        schedule(events.Gaussian, 500),
        composed(events.Sampled(Fraction(1, rarity), events.Gaussian(Fraction(1, 3))) for rarity in range(2, 200)),
    ],
    ids=["few stages", "plain gaussians", "unlike parts"],
)
def test_what_would_gain_nothing_is_left_alone(event):
    assert banded(event, COARSE_DIGITS) == event
