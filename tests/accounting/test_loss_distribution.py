import random
import tracemalloc
from fractions import Fraction
from itertools import pairwise

import mpmath
import numpy as np
import oracles
import pytest
from oracles import assert_brackets

from dpconf import compute_epsilon, solve_sigma
from dpconf.accounting import gaussian
from dpconf.accounting.accountant import bound_for_claim, epsilon_bound
from dpconf.accounting.bound import Bracket
from dpconf.accounting.pld import compose
from dpconf.accounting.pld.discretise import Tails
from dpconf.accounting.pld.graded import graded_lower, graded_upper
from dpconf.accounting.pld.pairs import GaussianPair, LaplacePair, SampledPair
from dpconf.accounting.pld.sketch import sketch
from dpconf.accounting.running import running_epsilon
from dpconf.core.events import Approximate, Composed, Gaussian, Laplace, Repeated, Sampled

# (q, σ, steps, δ, least, most): the true ε lies between the last two, by fine grids checked with a second method.
REFERENCES = [
    (0.01, 4, 10_000, 1e-5, 0.9468649, 0.94687345),
    (0.001, 0.8, 100_000, 1e-7, 3.226191, 3.2263093),
    (0.32768, 9.4, 2000, 1e-5, 7.424362, 7.42443),
    (0.0001, 0.6, 1_000_000, 1e-9, 3.412084, 3.4121225),
    (0.01, 0.5, 1000, 1e-5, 13.3608, 13.360906),
    (0.2, 1, 10, 1e-5, 4.984207, 4.9842373),
    (0.004, 1, 10_000, 1e-12, 3.920277, 3.9203021),
    (0.004, 1, 10_000, 1e-20, 5.922985, 5.9230091),
    (0.001, 20, 1000, 1e-6, 0.004529183, 0.0045292299),
    (1e-5, 1, 10, 1e-6, 0.000106684, 0.00010668579),
]


@pytest.mark.parametrize(("rate", "sigma", "steps", "delta", "least", "most"), REFERENCES)
def test_training_against_reference_values(rate, sigma, steps, delta, least, most):
    bound = compute_epsilon(sigma=sigma, delta=delta, sample_rate=rate, steps=steps)
    assert least <= bound.upper <= least * 1.001
    assert most * 0.999 <= bound.lower <= most


def test_one_sampled_step_against_mpmath():
    rng = random.Random(3)
    for _ in range(40):
        rate, sigma, delta = 10 ** rng.uniform(-5, -0.1), 10 ** rng.uniform(-0.4, 1), 10 ** -rng.uniform(8, 30)
        bound = compute_epsilon(sigma=sigma, delta=delta, sample_rate=rate)
        assert oracles.sampled_gaussian_delta(rate, 1 / sigma, bound.upper) <= delta
        assert oracles.sampled_gaussian_delta(rate, 1 / sigma, bound.lower) >= delta
        assert bound.upper <= bound.lower * 1.001


@pytest.mark.parametrize(("rate", "sigma", "delta"), [(3e-5, 1.7, 1e-20), (0.01, 0.8, 1e-12)])
def test_two_heavy_tailed_steps_against_quadrature(rate, sigma, delta):
    mu = 1 / mpmath.mpf(sigma)

    def delta_at(epsilon):
        def after(z):
            ratio = 1 - rate + rate * mpmath.exp(mu * z - mu**2 / 2)
            left = mpmath.exp(epsilon) / ratio
            inner = 1 - left if left <= 1 - rate else oracles.sampled_gaussian_delta(rate, mu, mpmath.log(left))
            return mpmath.npdf(z) * ratio * inner

        return sum(after(mpmath.mpf(z)) for z in np.arange(-6, 14, 0.01)) * 0.01

    bound = compute_epsilon(sigma=sigma, delta=delta, sample_rate=rate, steps=2)
    assert delta_at(bound.upper * (1 + 1e-5)) <= delta <= delta_at(bound.lower * (1 - 1e-5))
    assert bound.upper <= bound.lower * 1.001


@pytest.mark.parametrize(
    ("step", "count", "delta"), [(0.1, 100, 1e-6), (0.01, 3000, 1e-30), (2, 7, 1e-3), (0.3, 20, 1e-30)]
)
def test_pure_steps_against_the_binomial_sum(step, count, delta):
    bound = epsilon_bound(Repeated(Approximate(Fraction(str(step))), count), Fraction(str(delta)))
    assert oracles.pure_composition_delta(str(step), count, bound.upper) <= delta
    assert oracles.pure_composition_delta(str(step), count, bound.lower) >= delta
    assert bound.upper <= bound.lower * 1.001


@pytest.fixture
def fft_first(monkeypatch):
    monkeypatch.setattr(compose, "_graded_is_quicker", lambda *arguments: False)


def by_graded_grids(terms, delta, points):
    tails = Tails.allowed(terms, delta)
    arguments = terms, [sketch(pair, tails) for pair, _ in terms], tails, delta, points
    return compose.widen(Bracket(graded_lower(*arguments).lower, graded_upper(*arguments)))


@np.errstate(all="ignore")
def test_both_engines_against_the_closed_form_up_to_ten_million_steps(fft_first):
    rng = random.Random(4)
    for _ in range(25):
        steps, delta = int(10 ** rng.uniform(0, 7)), 10 ** -rng.uniform(3, 30)
        mu = 10 ** rng.uniform(-2, 1.3)
        terms = [(GaussianPair(mu / steps**0.5), steps)]
        truth = gaussian.epsilon(mu, delta).upper
        assert_brackets(compose.bracket(terms, terms, delta, 9e-4), truth)
        assert_brackets(by_graded_grids(terms, delta, 600), truth, 1e-2)


@pytest.mark.parametrize("tolerance", [2e-2, 3e-3, 9e-4])
def test_a_very_long_run_needs_no_large_fft(monkeypatch, tolerance):
    monkeypatch.setattr(compose, "_by_fft", lambda *arguments, **keywords: pytest.fail("an FFT was run"))
    removing = [(GaussianPair(1e-4), 10**8), (GaussianPair(0.5), 3)]
    adding = [(GaussianPair(0.9e-4), 10**8), (GaussianPair(0.5), 3)]
    truth = gaussian.epsilon(1.75**0.5, 1e-9).upper
    assert_brackets(compose.bracket(removing, adding, 1e-9, tolerance), truth, tolerance)
    assert_brackets(compose.bracket(adding, removing, 1e-9, tolerance), truth, tolerance)


@np.errstate(all="ignore")
def test_random_mixtures_are_tight_and_the_engines_agree(fft_first):
    rng = random.Random(5)

    def size(low, high):
        return 10 ** rng.uniform(low, high)

    makers = (
        lambda: LaplacePair(size(-3, 1)),
        lambda: GaussianPair(size(-3, 0.5)),
        lambda: SampledPair(LaplacePair(size(-2, 1)), size(-4, -0.1)),
        lambda: SampledPair(GaussianPair(size(-1, 0.3)), size(-5, -0.1)),
    )
    for _ in range(60):
        terms = [(rng.choice(makers)(), int(size(0, rng.choice((1, 3, 6))))) for _ in range(rng.randint(1, 3))]
        delta = size(-30, -6)
        found, other = compose.one_direction(terms, delta, 9e-4), by_graded_grids(terms, delta, 400)
        assert found.within(9e-4)
        assert max(found.lower, other.lower) <= min(found.upper, other.upper)


def test_the_hardest_corner_is_tight_and_small():
    tracemalloc.start()
    bounds = [
        compute_epsilon(sigma=sigma, delta=1e-30, sample_rate=rate, steps=10**7)
        for rate, sigma in ((1e-5, 0.8), (1e-3, 2))
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all(bound.upper <= bound.lower * 1.001 for bound in bounds)
    assert peak < 220e6


@pytest.mark.parametrize(
    ("setting", "values"),
    [
        ("delta", (1e-3, 1e-5, 1e-9, 1e-15, 1e-30)),
        ("steps", (1, 2, 100, 110, 10**5)),
        ("sample_rate", (1e-4, 0.01, 0.011, 0.9, 1)),
        ("sigma", (30, 3, 1.1, 1, 0.4)),
    ],
)
def test_epsilon_moves_the_right_way(setting, values):
    base = {"sigma": 1, "delta": 1e-6, "sample_rate": 0.01, "steps": 100}
    uppers = [compute_epsilon(**base | {setting: value}).upper for value in values]
    assert all(0 <= before < after for before, after in pairwise(uppers))


def test_zero_can_be_right():
    assert oracles.sampled_gaussian_delta(0.00105, 1, 0) < 1e-3
    assert compute_epsilon(sigma=1, delta=1e-3, sample_rate=0.00105).upper == 0


def test_a_rate_of_one_is_the_plain_gaussian():
    assert compute_epsilon(sigma=2, delta=1e-6, sample_rate=1, steps=4) == compute_epsilon(sigma=1, delta=1e-6)


@pytest.mark.parametrize("sigma", [1e-20, 1e-3, 1e6, 1e25])
@pytest.mark.parametrize("delta", [1e-300, 1e-100, 0.5])
def test_absurd_settings_still_get_an_ordered_bracket(sigma, delta):
    bound = compute_epsilon(sigma=sigma, delta=delta, sample_rate=0.01, steps=1000)
    assert 0 <= bound.lower <= bound.upper < float("inf")


@pytest.mark.parametrize(
    ("epsilon", "rate", "steps", "delta", "least"),
    [(1, 0.01, 10_000, 1e-5, 3.812774), (3, 0.001, 10**5, 1e-7, 0.825992), (0.05, 0.01, 1000, 1e-5, 18.32692)],
)
def test_calibration_returns_the_safe_end(epsilon, rate, steps, delta, least):
    result = solve_sigma(epsilon=epsilon, delta=delta, sample_rate=rate, steps=steps)
    assert least <= result.sigma <= least * 1.001
    assert compute_epsilon(sigma=result.sigma, delta=delta, sample_rate=rate, steps=steps).upper <= epsilon


def test_a_claim_inside_the_first_bracket_is_settled_by_refining():
    event, delta = Repeated(Sampled(Fraction(1, 100), Gaussian(Fraction(1, 16))), 10_000), Fraction(1, 10**5)
    first, true, false = epsilon_bound(event, delta), Fraction("0.94695"), Fraction("0.9468")
    assert first.lower < false < true < first.upper
    assert bound_for_claim(event, true, delta).proves(true)
    assert bound_for_claim(event, false, delta).refutes(false)


def test_running_epsilon_matches_each_prefix():
    step, delta = Sampled(Fraction(1, 500), Gaussian(Fraction(3, 2))), Fraction(1, 10**8)
    stages = [
        Gaussian(Fraction(1, 10**4)),
        *(Laplace(Fraction(n, 400)) for n in range(1, 20)),
        *[Repeated(step, 900)] * 4,
    ]
    uppers = running_epsilon(stages, delta, epsilon_bound(Composed(tuple(stages)), delta).upper)
    for count, upper in enumerate(uppers, 1):
        alone = epsilon_bound(Composed(tuple(stages[:count])), delta)
        assert alone.lower <= upper <= alone.upper * 1.003
