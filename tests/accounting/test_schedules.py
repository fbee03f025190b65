"""Merging the stages of a noise schedule, against the stages themselves, the checker, and the theorem's two lemmas."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp

from dpconf.accounting import schedules
from dpconf.accounting.accountant import TOLERANCE, bound_for_claim, epsilon_bound, worst_case_bound
from dpconf.accounting.pld import compose
from dpconf.accounting.pld.translate import Translator
from dpconf.accounting.schedules import with_merged_stages
from dpconf.core import events
from dpconf.core.events import composed, repeated, terms
from dpconf.verify import stages as checker
from dpconf.verify.steering import Band

F = Fraction
DELTA = F(1, 10**6)
RATE = F(1, 100)
COARSE = 0.2


def poisson(mu_squared):
    return events.Sampled(RATE, events.Gaussian(mu_squared))


def truncated(mu_squared):
    crowded = events.GaussianMixture(4 * mu_squared, 1, RATE, replaced=True)
    return events.Branching((poisson(mu_squared), crowded), (F(99, 100), F(1, 100)))


STEPS = {
    "poisson": poisson,
    "two examples": lambda mu_squared: events.GaussianMixture(mu_squared, 2, RATE),
    "replaced": lambda mu_squared: events.GaussianMixture(mu_squared, 1, RATE, replaced=True),
    "truncated": truncated,
    "either way": lambda mu_squared: events.Bounded((events.EitherWay(poisson(mu_squared)),)),
}


def schedule(step, stages):
    return composed(repeated(step(F(stages + stage, 4 * stages)), 7) for stage in range(stages))


@pytest.mark.parametrize("name", STEPS)
def test_bands_lose_more_than_their_stages_in_each_direction(name):
    whole = schedule(STEPS[name], 24)
    (fewer,) = with_merged_stages(whole, COARSE).by
    assert len(terms(fewer)) <= 8
    assert sum(terms(fewer).values()) == 24 * 7
    directions = (Translator(1e-6, 2e-4).directions(event) for event in (whole, fewer))
    for pairs in zip(*directions, strict=True):
        with np.errstate(all="ignore"):
            own, its = (compose.one_direction(each, 1e-6, 2e-4) for each in pairs)
        assert own.upper < its.lower < (1 + COARSE / 3) * own.upper


@pytest.mark.parametrize("name", ["poisson", "two examples", "replaced", "truncated"])
@pytest.mark.parametrize("low", [F(1, 10**12), F(1, 100), F(1), F(20)])
@pytest.mark.parametrize("width", [F(1, 10**4), F(1, 50)])
def test_the_coin_is_that_of_the_checker_or_a_little_worse(name, low, width):
    band = {low * (1 + width * F(place, 4)): 1 + place**2 for place in range(5)}
    shape = STEPS[name](F(1))
    ours = schedules._common_step(shape, band)
    exact = checker._common_step(shape, Band(min(band), max(band), band))
    assert ours.events == exact.events
    assert 0 <= ours.chances[1] - exact.chances[1] < 1e-5


def step_at(mu, epsilon, examples, rate, replaced):
    """δ(ε) of a mixture, and the density of its loss at ε, from the one output that has that loss."""
    counts = np.arange(examples + 1)
    chances = stats.binom.pmf(counts, examples, rate)
    means = (counts * mu, -counts * mu if replaced else 0 * counts)

    def loss(output):
        with_unit, without = (logsumexp(-((output - own) ** 2) / 2, b=chances) for own in means)
        return with_unit - without

    output = optimize.brentq(lambda output: loss(output) - epsilon, -300, 300, xtol=1e-14)
    p_above, q_above = (chances @ stats.norm.sf(output - own) for own in means)
    slope = (loss(output + 1e-5) - loss(output - 1e-5)) / 2e-5
    return p_above - np.exp(epsilon) * q_above, chances @ stats.norm.pdf(output - means[0]) / slope


@pytest.mark.parametrize(("examples", "rate"), [(1, 0.3), (2, 0.9), (4, 0.02)])
@pytest.mark.parametrize("replaced", [False, True])
@pytest.mark.parametrize("mu", [0.2, 0.7])
def test_a_step_lies_below_its_chord_and_shares_a_part_with_its_neighbour(examples, rate, replaced, mu):
    bend = schedules._bend(events.GaussianMixture(F(1), examples, F(rate), replaced=replaced))
    mus = mu * np.array([1, 1.03, 1.06])
    tails = stats.norm.sf(np.sqrt(bend) * mus)
    weight = (tails[0] - tails[1]) / (tails[0] - tails[2])
    common = mus[0] / mus[2] * np.exp(-4 * bend * (mus[2] ** 2 - mus[0] ** 2) / 3)
    for epsilon in np.array([-0.4, -0.1, 0, 0.2, 1, 3]) * rate * mu * examples:
        deltas, densities = np.transpose([step_at(one, epsilon, examples, rate, replaced) for one in mus])
        assert deltas[1] <= (1 - weight) * deltas[0] + weight * deltas[2]
        assert densities[2] >= common * densities[0]


def test_a_shape_without_a_derivation_gets_the_least_noise_of_its_band():
    whole = schedule(lambda mu_squared: events.BallsInBins(mu_squared, 50), 200)

    def ascending(event):
        return sorted(step.mu_squared for step, count in terms(event).items() for _ in range(count))

    (fewer,) = with_merged_stages(whole, COARSE).by
    assert len(terms(fewer)) < 20
    assert all(before <= after for before, after in zip(ascending(whole), ascending(fewer), strict=True))


def test_a_schedule_within_a_group_is_found():
    whole = events.Sampled(F(1, 2), schedule(poisson, 40))
    fewer = with_merged_stages(whole, COARSE)
    assert len(terms(fewer.event.by[0])) <= 8
    assert epsilon_bound(whole, DELTA).upper < worst_case_bound(fewer, DELTA).upper


def test_a_claim_on_many_stages_gets_a_narrow_bracket_and_is_settled_on_either_side():
    whole = schedule(poisson, 300)
    truth = epsilon_bound(whole, DELTA, 2e-5)
    roomy = bound_for_claim(whole, F(10), DELTA)
    assert roomy.derivation[0].theorem.id == "merged-stages"
    assert roomy.lower <= truth.lower <= truth.upper <= roomy.upper <= roomy.lower * (1 + TOLERANCE)
    just_above = F(truth.upper * (1 + 1e-4))
    just_below = F(truth.lower * (1 - 1e-4))
    assert bound_for_claim(whole, just_above, DELTA).proves(just_above)
    assert bound_for_claim(whole, just_below, DELTA).refutes(just_below)


@pytest.mark.parametrize(
    "event",
    [
        schedule(poisson, 16),
        schedule(events.Gaussian, 500),
        composed(events.Sampled(F(1, rarity), events.Gaussian(F(1, 3))) for rarity in range(2, 200)),
    ],
    ids=["few stages", "plain gaussians", "unlike parts"],
)
def test_what_would_gain_nothing_is_left_alone(event):
    assert with_merged_stages(event, COARSE) is event
