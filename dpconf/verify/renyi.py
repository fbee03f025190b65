"""Rényi DP of an event tree, for events that have no curve, or whose Rényi bound is the smaller.

A Rényi order is written 1 + tilt, or 1 + t. Each function of a tilt returns a ball whose upper end is at least the
divergence of that order, both ways round, once outcomes of probability `failure` are set aside. Divergences add under
adaptive composition (theorem `renyi-composition`).
"""

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache, partial
from typing import assert_never

from flint import arb, ctx

from dpconf.core import events
from dpconf.core.events import Event
from dpconf.verify import balls_in_bins, divergences, moments
from dpconf.verify.balls import (
    INFINITY,
    ONE,
    PRECISION,
    ZERO,
    UncoveredError,
    above,
    ball,
    largest,
    least,
    parts,
)
from dpconf.verify.best_of import log_inverse_gamma
from dpconf.verify.composition import CurveComposer, is_symmetric
from dpconf.verify.curves import CurveBound
from dpconf.verify.failure import failure
from dpconf.verify.laws import LevelledGrid
from dpconf.verify.sampled_gaussian import sampled_gaussian
from dpconf.verify.simple import total_if_any
from dpconf.verify.steering import best_tilt, searched_tilt

#: The grid and the bits of precision for curves that divergences are integrated from. They affect tightness alone.
_CURVE_GRID = LevelledGrid(Fraction(1), moments.TAIL_BITS + 64, 512)
_CURVE_PRECISION = 384

#: Events whose divergences have no closed form, and are best read from their curves.
_WithOwnCurve = events.Sampled | events.GaussianMixture | events.BallsInBins | events.EitherWay | events.ShuffledReports


def _minimum(bound: Callable[[arb], arb], enough: arb | None = None) -> arb:
    """The bound at a good tilt, rounded up. It must be valid at every tilt."""
    return above(bound(searched_tilt(bound, enough)))


def _by_pure_epsilon(event: Event, tilt: arb) -> arb:
    """What the event's ε under basic composition gives, with its δ set aside; ∞ if it has no such ε."""
    basic = total_if_any(event)
    return INFINITY if basic is None else divergences.pure(basic.epsilon, tilt)


def _sampled_mu_squared(event: events.Sampled) -> Fraction | None:
    """μ² of what is sampled, if that is Gaussian noise alone."""
    total = Fraction(0)
    for part, count in parts(event.event):
        if not isinstance(part, events.Gaussian):
            return None
        total += count * part.mu_squared
    return total


def _sampled(event: events.Sampled, tilt: arb) -> arb:
    """Sampling anything, by Minkowski's inequality (docs/mathematics.md, "The cruder divergences")."""
    amplified = _by_pure_epsilon(event, tilt)
    # Minkowski's bound needs all that the release's own divergence sets aside. Sampling a pure ε sets aside less.
    if failure(event) < failure(event.event):
        return amplified
    share = tilt / (tilt + 1)
    minkowski = (ball(event.rate) * (share * divergence(event.event, tilt)).expm1()).log1p() / share
    return least(minkowski, amplified)


def _either_way(event: events.EitherWay, tilt: arb) -> arb:
    """A moment less 1 is an integral of the curve, and the larger of two curves is at most their sum."""
    if failure(event):
        return _by_pure_epsilon(event, tilt)
    return (2 * (tilt * divergence(event.event, tilt)).expm1()).log1p() / tilt


def _branching(event: events.Branching, tilt: arb) -> arb:
    """The moment is the mean of the branches' moments."""
    if failure(event):  # setting outcomes aside changes the branches' chances
        return _by_pure_epsilon(event, tilt)
    branches = zip(event.events, event.chances, strict=True)
    return (
        sum((ball(chance) * (tilt * divergence(branch, tilt)).expm1() for branch, chance in branches), ZERO).log1p()
        / tilt
    )


@lru_cache(maxsize=1 << 16)
def _by_inequality(event: _WithOwnCurve, tilt: float) -> arb:
    """A bound from the divergences of the event's parts. At low orders it can be far above the truth."""
    match event:
        case events.Sampled():
            return above(_sampled(event, arb(tilt)))
        case events.GaussianMixture():
            return above(divergences.gaussian_mixture(event, arb(tilt)))
        case events.BallsInBins():
            return above(balls_in_bins.crude_divergence(event, arb(tilt)))
        case events.EitherWay():
            return above(_either_way(event, arb(tilt)))
        case events.ShuffledReports(epsilon):
            return above(divergences.pure(epsilon, arb(tilt)))
        case _:
            assert_never(event)


@lru_cache(maxsize=256)
def _halves(event: Event) -> list[moments.HalfCurve]:
    """A bound on the event's curve in each direction that differs. Empty if it has none."""
    directions = (False,) if is_symmetric(event) else (False, True)
    composer = CurveComposer(_CURVE_GRID, lambda share: None, stand_in)
    try:
        with ctx.workprec(_CURVE_PRECISION):
            return [moments.HalfCurve(composer.curve(event, adding)) for adding in directions]
    except UncoveredError:
        return []


def _by_own_curve(event: _WithOwnCurve, tilt: arb) -> arb:
    """The divergence that the event's own curve gives, or the bound by inequality where that is less."""

    def known(at_tilt: arb) -> arb:
        return _by_inequality(event, float(at_tilt))

    if failure(event):  # its curve never falls to 0, so the integral diverges
        return known(tilt)
    halves = _halves(event)
    if not halves:
        return known(tilt)
    return least(known(tilt), moments.divergence_of(halves, known, tilt))


@lru_cache(maxsize=64)
def _deltas(event: Event) -> Callable[[arb], arb]:
    """From ε to at least the event's δ(ε). It must have no chance of an infinite loss."""
    return moments.deltas_of(partial(divergence, event))


@lru_cache(maxsize=64)
def _selection_cost(event: events.BestOf) -> arb:
    """At least the middle term of theorem `best-of`, which rises with ln(1/γ)."""
    log_inverse = log_inverse_gamma(event)

    def cost_at(tilt: arb) -> arb:
        return (tilt * divergence(event.event, tilt) + log_inverse) / (tilt + 1)

    cost = least(_minimum(cost_at), log_inverse)  # the second is for a tilt of 0
    return cost * (1 if event.law == "logarithmic" else 2)


def _best_of_theorem(event: events.BestOf, tilt: arb) -> arb:
    """Theorem `best-of` (Papernot and Steinke 2022, arXiv:2110.03620, Theorems 2 and 6)."""
    mean = ball(event.mean)
    match event.law:
        case "poisson":
            cost = mean * _deltas(event.event)((1 / tilt).log1p())
        case "logarithmic" | "geometric":
            cost = _selection_cost(event)
        case _:
            assert_never(event.law)
    return divergence(event.event, tilt) + cost + mean.log() / tilt


@lru_cache(maxsize=64)
def _best_of_lowest_tilt(event: events.BestOf) -> arb:
    return best_tilt(partial(_best_of_theorem, event))


def _best_of(event: events.BestOf, tilt: arb) -> arb:
    """The best of many tries, each with no chance of an infinite loss, whose mean number is 1 or more.

    A divergence never falls as its order rises, so the theorem's bound at a higher order holds too.
    """
    if failure(event.event) or event.mean < 1:
        return INFINITY
    higher = max(tilt, _best_of_lowest_tilt(event))
    return least(_best_of_theorem(event, tilt), _best_of_theorem(event, higher), _by_pure_epsilon(event, tilt))


def _bound(event: Event, tilt: arb) -> arb:
    """The divergence of any event, by the method that suits it."""
    order = tilt + 1
    match event:
        case events.Gaussian(mu_squared):
            return order * ball(mu_squared) / 2
        case events.DiscreteGaussian(sigma, shift):  # theorem `discrete-gaussian`
            return order * ball(shift / sigma) ** 2 / 2
        case events.Concentrated(rho):
            return order * ball(rho)
        case events.Laplace(epsilon):
            return divergences.laplace(epsilon, tilt)
        case events.BoundedRange(epsilon):  # theorem `exponential-mechanism`
            return least(order * ball(epsilon) ** 2 / 8, divergences.pure(epsilon, tilt))
        case events.Approximate(epsilon):
            return divergences.pure(epsilon, tilt)
        case events.DiscreteLaplace():
            return divergences.discrete_laplace(event, tilt)
        case events.RandomizedResponse():
            return divergences.randomized_response(event, tilt)
        case events.Sampled(rate) if sampled_mu_squared := _sampled_mu_squared(event):
            return sampled_gaussian(rate, sampled_mu_squared, tilt)
        case events.Sampled() | events.GaussianMixture() | events.BallsInBins() | events.EitherWay():
            return _by_own_curve(event, tilt)
        case events.ShuffledReports():
            return _by_own_curve(event, tilt)
        case events.Branching():
            return _branching(event, tilt)
        case events.BestOf():
            return _best_of(event, tilt)
        case events.Bounded(options):
            return least(*(divergence(option, tilt) for option in options))
        case events.WorstOf(options):
            return largest(*(divergence(option, tilt) for option in options))
        case events.Composed() | events.Repeated():
            return sum((count * divergence(part, tilt) for part, count in parts(event)), ZERO)
        case events.Supremum() | events.LargestSum() | events.ShuffledResponses() | events.Unaccounted():
            return INFINITY
        case _:
            assert_never(event)


@lru_cache(maxsize=1 << 16)
def _divergence_at(event: Event, tilt: float) -> arb:
    with ctx.workprec(PRECISION):
        return above(_bound(event, arb(tilt)))


def divergence(event: Event, tilt: arb) -> arb:
    """At least the Rényi divergence either way round, once outcomes of probability `failure` are set aside.

    The tilt must be a positive float, which is what results are kept by.
    """
    assert tilt.is_exact()
    assert tilt == arb(float(tilt))
    return _divergence_at(event, float(tilt))


def epsilon(event: Event, delta: Fraction, enough: arb) -> arb:
    """An exact ε for which the event is (ε, δ)-DP (theorem `renyi-conversion`). The search stops at `enough`."""
    finite_delta = delta - failure(event)
    if finite_delta <= 0:
        return INFINITY

    def converted(tilt: arb) -> arb:
        return divergence(event, tilt) - (1 / tilt).log1p() - ((tilt + 1) * ball(finite_delta)).log() / tilt

    return _minimum(converted, enough)


def stand_in_without_divergences(event: Event, bits: int, other_deltas: Callable[[arb], arb] | None) -> CurveBound:
    """Like `stand_in`, from the other bounds alone. They are much quicker, and often enough."""
    if failure(event) or other_deltas is None:
        raise UncoveredError
    return moments.curve_of(lambda epsilon: least(other_deltas(epsilon), ONE), bits)


def stand_in(event: Event, bits: int, other_deltas: Callable[[arb], arb] | None) -> CurveBound:
    """A curve above the event's, from its divergences and any other bounds on its δ(ε).

    The event must have no chance of an infinite loss.
    """
    if failure(event):
        raise UncoveredError
    if other_deltas is None:
        return _curve_by_divergences(event, bits)
    by_divergences = _deltas(event)
    return moments.curve_of(lambda epsilon: least(by_divergences(epsilon), other_deltas(epsilon)), bits)


@lru_cache(maxsize=64)
def _curve_by_divergences(event: Event, bits: int) -> CurveBound:
    return moments.curve_of(_deltas(event), bits)
