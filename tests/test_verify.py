"""The exact checker, and a quick slice of the sweep that holds the accountant against it."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import mpmath
import numpy as np
import oracles
import pytest
from flint import arb, ctx
from helpers import ROOT, config
from scipy import stats
from sweep import examine

from dpconf.accounting.accountant import epsilon_bound
from dpconf.core import events
from dpconf.verify import renyi
from dpconf.verify.checker import verify
from dpconf.verify.composition import CurveComposer
from dpconf.verify.curves import at
from dpconf.verify.laws import LevelledGrid

F, MILLIONTH = Fraction, Fraction(1, 10**6)
SUPPORT = np.arange(-90, 94)
GRID = np.linspace(-20, 24, 40001)


def training(rate, sigma, steps):
    return events.Repeated(events.Sampled(F(rate), events.Gaussian(1 / F(sigma) ** 2)), steps)


def normals(shifts, weights):
    return sum(weight * stats.norm.pdf(GRID, shift, 2) for shift, weight in zip(shifts, weights, strict=True)) * (
        GRID[1] - GRID[0]
    )


def explicit_laws():
    counts, answer = np.arange(4), np.array([np.e, 1, 1]) / (np.e + 2)
    binomial, hypergeometric = stats.binom.pmf(counts, 3, 0.2), stats.hypergeom.pmf(counts, 20, 3, 4)
    laplace = [oracles.discrete_laplace(2, centre, SUPPORT) for centre in (3, 0)]
    both = [oracles.product(law, np.roll(answer, n)) for n, law in enumerate(laplace)]
    pair = events.Composed((events.DiscreteLaplace(F(2), 3), events.RandomizedResponse(F(1), 3)))
    return [
        (events.Gaussian(F(1, 4)), normals([1], [1]), normals([0], [1])),
        (
            events.Laplace(F(1)),
            *(oracles.discrete_laplace(2000, centre, np.arange(-40000, 42000)) for centre in (2000, 0)),
        ),
        (events.DiscreteLaplace(F(2), 3), *laplace),
        (events.DiscreteGaussian(F(3, 2), 2), *(oracles.discrete_gaussian(1.5, centre, SUPPORT) for centre in (2, 0))),
        (
            events.DiscreteGaussian(F(200), 99),
            *(oracles.discrete_gaussian(200, c, np.arange(-2000, 2000)) for c in (99, 0)),
        ),
        (events.RandomizedResponse(F(1), 3), answer, np.roll(answer, 1)),
        (events.GaussianMixture(F(1, 4), 3, F(1, 5)), normals(counts, binomial), normals([0], [1])),
        (events.GaussianMixture(F(1, 4), 3, F(1, 5), 20), normals(counts, hypergeometric), normals([0], [1])),
        (
            events.GaussianMixture(F(1, 4), 3, F(1, 5), None, True),
            normals(counts, binomial),
            normals(-counts, binomial),
        ),
        (
            events.GaussianMixture(F(1, 4), 3, F(1, 5), 20, True),
            normals(counts, hypergeometric),
            normals(-counts, hypergeometric),
        ),
        (
            events.GaussianMixture(F(1, 800**2), 600, F(1, 2), None, True),
            *(normals(sign * np.arange(601) / 400, stats.binom.pmf(np.arange(601), 600, 0.5)) for sign in (1, -1)),
        ),
        (events.GaussianMixture(F(1, 4), 3, F(1)), normals([3], [1]), normals([0], [1])),
        (pair, *both),
        (events.Sampled(F(3, 10), pair), 0.7 * both[1] + 0.3 * both[0], both[1]),
    ]


@pytest.mark.parametrize(("event", "p", "q"), explicit_laws(), ids=lambda value: type(value).__name__)
@pytest.mark.parametrize("adding", [False, True])
def test_each_curve_lies_just_above_the_true_one(event, p, q, adding):
    with ctx.workprec(180):
        curve = CurveComposer(LevelledGrid(F(1), 80, 1024), lambda share: None).curve(event, adding)
        for epsilon in (-3, -0.7, -0.1, 0, 0.05, 0.3, 0.9, 2.2, 6):
            truth = oracles.hockey_stick(*((q, p) if adding else (p, q)), epsilon)
            assert truth - 1e-7 <= float(at(curve, arb(epsilon).exp())) <= truth + 1e-4


# The truth lies between the two figures: by mpmath, or by fine grids checked with a second method.
KNOWN = [
    (events.Gaussian(1 / F("2.29") ** 2), "1e-5", "1.7140296742", "1.7140296743"),
    (events.Repeated(events.Laplace(F(1, 10)), 365), "1e-6", "10.12477", "10.12532"),
    (
        events.Composed((events.Repeated(events.Laplace(F(1, 20)), 50), events.Gaussian(F(30, 225)))),
        "1e-6",
        "2.266693",
        "2.2667543",
    ),
    (events.DiscreteGaussian(F("0.8"), 1), "1e-6", "6.260517", "6.2606243"),
    (training("0.2", 1, 10), "1e-5", "4.984207", "4.9842373"),
    (training("0.004", 1, 10_000), "1e-20", "5.922985", "5.9230091"),
    (training("0.001", "0.8", 100_000), "1e-7", "3.226191", "3.2263093"),
    (events.Concentrated(F(542, 339) ** 2), "1e-10", "17.14355", "17.14356"),
    (events.Repeated(events.Laplace(F(1, 11)), 11), "0", "1", "1"),
]


@pytest.mark.parametrize(("event", "delta", "least", "most"), KNOWN)
def test_a_claim_just_above_the_truth_verifies_and_one_just_below_does_not(event, delta, least, most):
    proof = verify(event, F(most) * F("1.0002"), F(delta))
    assert proof
    assert verify(event, F(least) * F("0.9999"), F(delta), most_points=max(proof.points, 128)) is None


def test_a_long_pure_composition_against_mpmath():
    event = events.Repeated(events.Approximate(F(1, 100)), 3000)
    delta = F(str(mpmath.nstr(oracles.pure_composition_delta("0.01", 3000, 6), 15)))
    assert verify(event, F("6.001"), delta)
    assert verify(event, F("5.9994"), delta) is None


@pytest.mark.parametrize("order", [2, 9])
def test_the_sampled_gaussians_moment_against_its_binomial_expansion(order):
    terms = (
        mpmath.binomial(order, j) * mpmath.mpf("0.99") ** (order - j) * mpmath.exp(j * (j - 1) / 2) / 100**j
        for j in range(order + 1)
    )
    with ctx.workprec(192):
        found = float(renyi.divergence(training("0.01", 1, 1), arb(order - 1)))
    exact = float(mpmath.log(sum(terms)) / (order - 1))
    assert exact <= found <= exact * (1 + 1e-8)


@pytest.mark.parametrize(
    ("rate", "sigma", "order"),
    [("0.5", 10, 400), ("0.5", 10, 900), ("0.3", 30, 4000), ("0.01", 10, 905), ("0.01", 10, 918), ("0.01", 10, 1500)],
)
def test_the_same_where_the_mass_lies_far_out(rate, sigma, order):
    with mpmath.workdps(40):
        q = mpmath.mpf(rate)
        terms = (
            mpmath.binomial(order, j) * (1 - q) ** (order - j) * q**j * mpmath.exp(mpmath.mpf(j * j - j) / 2 / sigma**2)
            for j in range(order + 1)
        )
        truth = float(mpmath.log(sum(terms)) / (order - 1))
    found = float(renyi.divergence(training(rate, sigma, 1), arb(order - 1)))
    assert truth * (1 - 1e-15) <= found <= truth * (1 + 1e-5)


@pytest.mark.parametrize(
    "event",
    [
        events.Unaccounted("no theorem"),
        events.Composed((events.Laplace(F(1, 100)), events.Sampled(F(1, 10**9), events.Unaccounted("no theorem")))),
        events.WorstOf((events.Laplace(F(1, 100)), events.Unaccounted(""))),
        events.Approximate(F(1, 100), 2 * MILLIONTH),
        events.BestOf(events.Approximate(F(1, 100), MILLIONTH / 10), "geometric", F(5)),
    ],
)
def test_it_never_passes_by_default(event):
    assert verify(event, F(1000), MILLIONTH) is None


def test_a_try_is_bounded_by_its_divergences_where_they_beat_its_pairs():
    pick = events.Bounded((events.BoundedRange(F(1, 50)), events.Concentrated(F(1, 60_000))))
    one_try = events.Composed((events.Repeated(pick, 40), events.Laplace(F(1, 20))))
    event = events.BestOf(one_try, "geometric", F(3))
    upper = F(epsilon_bound(event, MILLIONTH).upper)
    assert verify(event, upper * F("1.00025"), MILLIONTH)
    assert verify(event, upper * F("0.98"), MILLIONTH) is None


def test_a_shift_beyond_floats_proves_no_false_claim():
    # δ there is about 5e-34.
    assert verify(events.DiscreteLaplace(F(10**23), 10**23), 1 - F(1, 10**33), F(1, 10**60)) is None


# Seed 7 takes longer than all of these together, so it is left to `make sweep`, and 27 stands for its family.
@pytest.mark.parametrize("seed", [*range(7), 8, 9, 10, 14, 19, 27, 28, 208, 248, 276, 1170])
def test_a_slice_of_the_sweep(seed):
    assert examine(seed).faults == []


@pytest.mark.parametrize(
    ("seed", "end", "factor", "caught_by"),
    [
        (13, "upper", 0.999, "cannot prove"),
        (13, "lower", 1.001, "proves less"),
        (11, "upper", 0.999, "cannot prove"),
        (15, "upper", 1 - 1e-6, "mpmath"),
        (16, "lower", 1.001, "mpmath"),
    ],
)
def test_the_sweep_catches_a_biased_accountant(seed, end, factor, caught_by):
    def biased(event, delta):
        bound = epsilon_bound(event, delta)
        moved = getattr(bound, end) * factor
        ends = (min(bound.lower, moved), moved) if end == "upper" else (moved, max(bound.upper, moved))
        return replace(bound, lower=ends[0], upper=ends[1], exact_upper=None)

    assert any(caught_by in fault for fault in examine(seed, biased).faults)


def test_the_samples_verify_and_the_report_says_how(dpconf):
    paths = [path for path in (ROOT / "sample_configs").glob("*.yaml") if path.stem != "twenty_queries"]
    result = dpconf("audit --verify --format json " + " ".join(f"'{path}'" for path in paths))
    assert [audit["verified"] for audit in result.json["audits"]] == [path.stem != "fails_on_purpose" for path in paths]
    for output_format in ("markdown", "html"):
        report = dpconf(f"audit '{ROOT}/sample_configs/mnist.yaml' --verify --format {output_format}").out
        assert all(words in report for words in ("by exact convolution", "steps 2 to 5", "Clipping; Gaussian"))


def test_what_the_checker_cannot_prove_exits_3(dpconf, monkeypatch):
    def too_low(event, epsilon, delta):
        return replace(epsilon_bound(event, delta), lower=0.5, upper=0.9)

    Path("c.yaml").write_text(config("kind: custom, sensitivity: 1, sigma: 2.29", delta=1e-5))
    monkeypatch.setattr("dpconf.accounting.accountant.bound_for_claim", too_low)
    assert dpconf("audit c.yaml").code == 0
    result = dpconf("audit c.yaml --verify --format json")
    audit = result.json["audits"][0]
    assert (result.code, audit["verified"], audit["findings"][0]["rule"]) == (3, False, "claim-not-verified")
    assert "could not be proved in exact arithmetic" in dpconf("audit c.yaml --verify").out


def test_without_the_extra_it_says_how_to_install_it(dpconf, monkeypatch):
    monkeypatch.setattr("dpconf.support.extras.find_spec", lambda name: None)
    result = dpconf("audit c.yaml --verify")
    assert (result.code, "'.[verify]'" in result.err) == (2, True)


@pytest.mark.parametrize("renyi_first", [False, True])
def test_the_order_of_the_methods_does_not_decide_what_is_proved(renyi_first):
    event = training("0.01", 1, 100)
    bound = epsilon_bound(event, MILLIONTH)
    roomy = verify(event, F(3), MILLIONTH, renyi_first=renyi_first)
    assert roomy.method == ("Rényi DP" if renyi_first else "exact convolution")
    assert verify(event, F(bound.upper * 1.01), MILLIONTH, renyi_first=renyi_first).method == "exact convolution"
    assert not verify(event, F(bound.lower), MILLIONTH, most_points=256, renyi_first=renyi_first)
