"""The short cuts that keep large configs quick, each against the plain way."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import binom

from dpconf import DPConfigurator
from dpconf.accounting import gaussian
from dpconf.accounting.accountant import epsilon_bound, worst_case_bound
from dpconf.accounting.calibrate import least_noise
from dpconf.accounting.pld import graded, tilted
from dpconf.accounting.pld.discretise import Tails
from dpconf.accounting.pld.pairs import GaussianPair
from dpconf.accounting.pld.sketch import sketch
from dpconf.accounting.search import Probe, least_passing
from dpconf.accounting.thinning import thinned
from dpconf.config.load import load_plan
from dpconf.config.source import read_source
from dpconf.core.contribution import ContributionBounds
from dpconf.core.events import Approximate, Gaussian, Laplace, Repeated, Sampled, composed, terms
from dpconf.solve.sketch import sketched_event
from dpconf.solve.solution import solve
from dpconf.solve.usual import gains
from dpconf.verify.checker import verify

DELTA = Fraction(1, 10**6)


def config(releases, rows=1):
    claim = "{unit: person, neighbors: add-remove, epsilon: 1, delta: 1e-6}"
    return f"version: 1\nprivacy: {claim}\ndataset: {{max_rows_per_unit: {rows}}}\nreleases: [{releases}]\n"


def plan_of(text, folder):
    (folder / "plan.yaml").write_text(text)
    return load_plan(read_source(folder / "plan.yaml"))


def schedule(stages):
    rate = Fraction(1, 100)
    return composed(
        Repeated(Sampled(rate, Gaussian(Fraction(stages + n, 4 * stages))), 7 + n % 3) for n in range(stages)
    )


def test_graded_powers_of_many_counts_bracket_the_closed_form():
    pairs = [
        (GaussianPair(0.01 * number), count) for number, count in enumerate([977, 3, 1, 40, 40, 12, 5, 211] * 2, 1)
    ]
    tails = Tails.allowed(pairs, 1e-6)
    arguments = pairs, [sketch(pair, tails) for pair, _ in pairs], tails, 1e-6, 500
    truth = gaussian.epsilon(math.sqrt(sum(count * pair.mu**2 for pair, count in pairs)), 1e-6).upper
    assert 0.997 * truth < graded.graded_lower(*arguments).lower <= truth
    assert truth <= graded.graded_upper(*arguments) < 1.003 * truth


def test_a_blocked_convolution_keeps_the_digits_of_small_masses():
    first, second = np.exp(-np.linspace(0, 300, 4200)), np.exp(-(np.linspace(-17, 17, 1501) ** 2))
    assert graded._convolution(first, second) == pytest.approx(np.convolve(first, second), rel=1e-13, abs=0)


def test_summed_spectra_give_the_bracket_of_the_fft(monkeypatch):
    event = composed(Repeated(Laplace(Fraction(1, 3000 + 200 * n)), 50_000) for n in range(12))
    monkeypatch.setattr("dpconf.accounting.pld.compose._graded_is_quicker", lambda *arguments: False)
    summed_spectrum, uses = tilted._summed_spectrum, []
    monkeypatch.setattr(tilted, "_summed_spectrum", lambda *given: uses.append(1) or summed_spectrum(*given))
    summed = worst_case_bound(event, DELTA, 0.01)
    monkeypatch.setattr(tilted, "_TERM_COST", math.inf)
    plain = worst_case_bound(event, DELTA, 0.01 * (1 + 1e-12))  # another tolerance, so that no cache answers
    assert uses
    assert (summed.lower, summed.upper) == pytest.approx((plain.lower, plain.upper), rel=1e-8)


def test_a_leak_inside_a_sample_is_charged_in_full():
    """For a sample, δ(ε) is q·d(ln(1 + (e^ε − 1)/q)), and a leak makes d = leak + (1 − leak)·(Laplace's curve)."""
    leak = 5e-4
    event = Sampled(Fraction(1, 10), composed([Laplace(Fraction(2)), Approximate(Fraction(0), Fraction(leak))]))
    inner = 2 + 2 * math.log1p(-(0.01 - leak) / (1 - leak))
    bound = epsilon_bound(event, Fraction(1, 1000))
    assert bound.lower <= math.log1p(0.1 * math.expm1(inner)) <= bound.upper < 1.001 * bound.lower


def test_a_delta_near_one_is_bracketed():
    """The loss of randomized response is a binomial count of truths."""
    bound = epsilon_bound(Repeated(Approximate(Fraction(1)), 300), Fraction(999_999, 10**6))
    truths = np.arange(301)
    chances = binom.pmf(truths, 300, 1 / (1 + math.exp(-1)))
    rests = [chances @ np.exp(np.minimum(end - (2 * truths - 300), 0)) for end in (bound.lower, bound.upper)]
    assert rests[0] <= 1e-6 <= rests[1]
    assert bound.upper < 1.01 * bound.lower


def test_a_thinned_schedule_loses_about_as_much():
    event = schedule(100)
    assert len(terms(thinned(event))) <= 6
    assert worst_case_bound(thinned(event), DELTA).upper == pytest.approx(
        worst_case_bound(event, DELTA).upper, rel=0.01
    )


def test_a_sketched_stream_loses_about_as_much(tmp_path):
    stream = "{name: s, kind: stream, decay: 0.99, releases: [{name: n, kind: count, mechanism: laplace, scale: 30}]}"
    plan = plan_of(config(stream), tmp_path)
    sketched = worst_case_bound(sketched_event(plan), DELTA).upper
    assert sketched == pytest.approx(worst_case_bound(plan.event, DELTA).upper, rel=0.02)


def test_the_checker_proves_a_schedule_and_no_less(monkeypatch):
    monkeypatch.setattr("dpconf.verify.checker._by_renyi", lambda task: None)
    event = schedule(30)
    bound = worst_case_bound(event, DELTA)
    assert verify(event, Fraction(bound.upper * 1.005), DELTA, most_points=256)
    assert not verify(event, Fraction(bound.lower * 0.999), DELTA, most_points=128)


@pytest.mark.parametrize("rows", [36, 4000, 50_000])
def test_the_ceiling_covers_every_rank(rows):
    sizes = np.array([int(size) for size, groups in ContributionBounds.of(rows).ceiling for _ in range(groups)])
    exact = rows // np.arange(1, rows + 1)
    assert (exact <= sizes).all()
    assert (sizes <= 1.02 * exact + (rows > 4096)).all()
    assert len(ContributionBounds.of(10**12).ceiling) < 2000


def test_a_threshold_over_many_sizes_spends_at_least_the_plain_sum(tmp_path):
    count = "{name: n, kind: count, group_by: k, mechanism: laplace, scale: 2000, threshold: 50000}"
    shown = np.exp((3000 // np.arange(1, 3001) - 50_000) / 2000) / 2
    plain = -math.expm1(np.log1p(-shown).sum())
    assert plain <= plan_of(config(count, rows=3000), tmp_path).releases[0].description.selection.delta < 1.001 * plain


def test_a_search_crosses_a_flat_stretch_in_few_steps():
    tried = []
    found = least_passing(lambda value: tried.append(value) or Probe(value > 1000, 2e-3 - (value > 1000), 2e-3), 1)
    assert 1000 < found.value < 1002
    assert len(tried) < 60


def test_private_keys_beside_a_stream_beat_the_usual_practice(tmp_path):
    stream = "{name: s, kind: stream, decay: 0.9, releases: [{name: n, kind: count}]}"
    sample = "{name: p, kind: sampled, sample_rate: 0.1, releases: [{name: m, kind: count}]}"
    solution = solve(plan_of(config(f"{{name: k, kind: count, group_by: k}}, {stream}, {sample}"), tmp_path))
    assert max(gain.ratio for gain in gains(solution.open_plan, solution.plan)) < 1
    assert DPConfigurator.from_yaml(solution.plan.source.text).audit().exit_code == 0


def test_the_checker_composes_leaks_at_a_large_delta():
    """A large δ gets few bits, and a pair with no finite loss the finest grid."""
    event = composed([Repeated(Approximate(Fraction(0), Fraction(1, 1000)), 90), Gaussian(Fraction(1))])
    delta = Fraction(1, 3)
    assert verify(event, Fraction(worst_case_bound(event, delta).upper * 1.001), delta, most_points=1024)


def test_a_search_does_without_renyi_dp_once_it_has_lost():
    asked = []

    def account(event, delta, tolerance, enough, *, pairs_suffice=False):
        asked.append(pairs_suffice)
        return worst_case_bound(event, delta, tolerance, enough, pairs_suffice=pairs_suffice)

    least_noise(lambda noise: Repeated(Laplace(1 / noise), 100), Fraction(1), DELTA, account=account)
    assert asked[:2] == [False, True]
