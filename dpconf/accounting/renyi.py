"""Rényi DP at any real order above 1, and its conversion to (ε, δ)."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpconf.accounting import basic, events
from dpconf.accounting.events import Event, Gaussian, Sampled, terms

Array = NDArray[np.float64]

#: Relative allowance for rounding, and for quadrature.
_MARGIN = 1e-7
_MOST_NODES = 100_000
#: Orders less 1, where a whole curve is needed rather than its best point.
_TILTS = np.geomspace(1e-4, 1e8, 400)


class RenyiBound(NamedTuple):
    epsilon: float
    order: float
    divergence: float


def _laplace(epsilon: float, tilts: Array) -> Array:
    orders = tilts + 1
    exact = epsilon + np.log1p(tilts / (orders + tilts) * np.expm1(-(orders + tilts) * epsilon)) / tilts
    # That form cancels when ε is tiny, where α·ε²/2 is as good.
    return np.minimum(exact + 1e-15 * epsilon, orders * epsilon**2 / 2)


def _pure(epsilon: float, tilts: Array) -> Array:
    """Randomized response, the worst of all ε-DP mechanisms."""
    flip = math.exp(-epsilon) / (1 + math.exp(-epsilon))
    exact = epsilon + np.log1p(flip * np.expm1(-2 * tilts * epsilon)) / tilts
    return np.minimum(exact + 1e-15 * epsilon, (tilts + 1) * epsilon**2 / 2)


def _sampled_gaussian(rate: float, mu: float, tilt: float) -> float:
    """log E[(1 + x)^α]/(α − 1) for x = q·(e^(μz − μ²/2) − 1), by the trapezoid rule (`renyi-composition`)."""
    order, step = tilt + 1, min(0.5, 0.4 / mu)
    growth = tilt * mu**2 / 2
    minkowski = order / tilt * float(np.logaddexp(math.log1p(-rate), math.log(rate) + growth) + 1e-15 * rate)
    if growth > math.log(order / rate) + 12 or (order * mu + 28) / step > _MOST_NODES:
        return minkowski
    z = np.arange(-14, order * mu + 14, step)
    loss = mu * z - mu**2 / 2
    x = rate * np.expm1(loss)
    log_ratio = np.where(loss < 30, np.log1p(x), np.logaddexp(math.log1p(-rate), math.log(rate) + loss))
    power = order * log_ratio
    # x has mean 0, so (1 + x)^α − 1 − α·x has the same integral less 1, is never negative, and keeps its digits.
    series = order * tilt * x**2 / 2 * (1 + (order - 2) * x / 3 * (1 + (order - 3) * x / 4))
    small = np.log(np.where(np.abs(order * x) < 1e-3, series, np.expm1(power) - order * x))
    large = power + np.log(-np.expm1(np.log1p(-tilt * np.expm1(-log_ratio)) - tilt * log_ratio))
    exponents = np.where(power > 30, large, small) - z**2 / 2
    log_excess = exponents.max() + np.log(np.exp(exponents - exponents.max()).sum() * step / math.sqrt(2 * math.pi))
    return float(np.fmin(np.logaddexp(0.0, log_excess) / tilt, minkowski))


def _diluted(divergence: Array, rate: float, tilts: Array) -> Array:
    """Sampling any mechanism, in either direction: Rényi moments are convex in the pair."""
    moments = tilts * divergence
    return np.logaddexp(0.0, math.log(rate) + moments + np.log(-np.expm1(-moments))) / tilts


def _sampled(event: Sampled, tilts: Array) -> Array:
    rate, parts = float(event.rate), terms(event.event)
    if all(isinstance(part, Gaussian) for part in parts):
        mu = math.sqrt(sum(part.mu_squared * count for part, count in parts.items() if isinstance(part, Gaussian)))
        return np.array([_sampled_gaussian(rate, mu, tilt) if mu else 0.0 for tilt in tilts])
    diluted = _diluted(curve(event.event, tilts), rate, tilts)
    if (pure := basic.guarantee(event)) is None:
        return diluted
    amplified = _pure(float(pure.epsilon), tilts)
    return amplified if pure.delta else np.minimum(diluted, amplified)


def _mixture(event: events.GaussianMixture, tilts: Array) -> Array:
    """As if one sampled example brought all the others along."""
    rate, whole = min(event.rate * event.examples, Fraction(1)), Gaussian(event.mu_squared * event.examples**2)
    if event.replaced:
        return _diluted(4 * curve(whole, tilts), float(rate), tilts)
    return curve(events.sampled(whole, rate), tilts)


def _either_way(event: events.EitherWay, tilts: Array) -> Array:
    """A moment less 1 is an integral of δ(ε), and the maximum of two curves is at most their sum."""
    if basic.failure(event):
        pure = basic.guarantee(event)
        return np.full_like(tilts, np.inf) if pure is None else _pure(float(pure.epsilon), tilts)
    moments = tilts * curve(event.event, tilts)
    return (moments + np.log1p(-np.expm1(-moments))) / tilts


@lru_cache(maxsize=64)
def _selection_cost(event: events.BestOf) -> float:
    """The part of `best-of` that does not depend on the order, for a truncated negative binomial count."""
    log_inverse = math.log(event.mean)  # ln(1/γ)
    if event.law == "logarithmic":
        log_inverse = 2 * log_inverse + 1
        for _ in range(200):  # solves (1/γ − 1)/ln(1/γ) = mean from above, so that every iterate is safe
            log_inverse = math.log1p(event.mean * log_inverse)
    costs = (_TILTS * curve(event.event, _TILTS) + log_inverse) / (_TILTS + 1)
    return min(float(costs.min()), log_inverse) * (1 if event.law == "logarithmic" else 2)


def _best_of(event: events.BestOf, tilts: Array) -> Array:
    if basic.failure(event.event):
        return np.full_like(tilts, np.inf)
    if event.law == "poisson":
        cost = float(event.mean) * delta_bounds(event.event, np.log1p(1 / tilts))
    else:
        cost = np.full_like(tilts, _selection_cost(event))
    bound = curve(event.event, tilts) + cost + math.log(event.mean) / tilts
    return bound if (pure := basic.guarantee(event)) is None else np.minimum(bound, _pure(float(pure.epsilon), tilts))


def _single(event: Event, tilts: Array) -> Array:
    match event:
        case Gaussian(mu_squared):
            return (tilts + 1) * float(mu_squared) / 2
        case events.DiscreteGaussian(sigma, shift):
            return (tilts + 1) * float(shift / sigma) ** 2 / 2
        case events.Concentrated(rho):
            return (tilts + 1) * float(rho)
        case events.Laplace(epsilon):
            return _laplace(float(epsilon), tilts)
        case events.BoundedRange(epsilon):
            return np.minimum((tilts + 1) * float(epsilon) ** 2 / 8, _pure(float(epsilon), tilts))
        case events.Approximate() | events.DiscreteLaplace() | events.RandomizedResponse() | events.Supremum():
            return _pure(float(event.epsilon), tilts)
        case Sampled():
            return _sampled(event, tilts)
        case events.GaussianMixture():
            return _mixture(event, tilts)
        case events.BestOf():
            return _best_of(event, tilts)
        case events.EitherWay():
            return _either_way(event, tilts)
        case events.Bounded(options):
            return reduce(np.minimum, (curve(option, tilts) for option in options))
        case events.WorstOf(options):
            return reduce(np.maximum, (curve(option, tilts) for option in options))
    return np.full_like(tilts, np.inf)


@np.errstate(all="ignore")
def curve(event: Event, tilts: Array) -> Array:
    """A bound on the Rényi divergence, in both directions, at each order 1 + tilt."""
    total = np.zeros_like(tilts)
    for part, count in terms(event).items():
        total += count * _single(part, tilts)
    return np.nan_to_num(total, nan=np.inf, posinf=np.inf)


def _convert(divergence: Array, tilts: Array, delta: float) -> Array:
    """Theorem `renyi-conversion`."""
    cost = divergence - math.log(delta) / tilts
    return np.maximum(cost * (1 + _MARGIN) - np.log1p(tilts) / tilts - np.log1p(1 / tilts), 0.0)


def least_bound(event: Event, delta: Fraction) -> RenyiBound:
    """The least ε that any order gives."""
    delta -= basic.failure(event)
    if float(delta) <= 0:
        return RenyiBound(math.inf, math.inf, math.inf)
    tilts = np.geomspace(1e-6, 1e15, 44)
    for _ in range(3):  # every order is valid, so the search affects tightness alone
        divergence = curve(event, tilts)
        bounds = _convert(divergence, tilts, float(delta))
        best = int(np.argmin(bounds))
        found = RenyiBound(float(bounds[best]), float(tilts[best]) + 1, float(divergence[best]))
        tilts = np.geomspace(tilts[max(best - 1, 0)], tilts[min(best + 1, len(tilts) - 1)], 33)
    return found


def bound_after_each(increments: Sequence[Event], delta: Fraction) -> list[float]:
    """A Rényi bound on ε after each increment."""
    totals = np.cumsum([curve(increment, _TILTS) for increment in increments], axis=0)
    lefts = (float(delta - spent) for spent in accumulate(map(basic.failure, increments)))
    bounds = zip(totals, lefts, strict=True)
    return [float(_convert(total, _TILTS, left).min()) if left > 0 else math.inf for total, left in bounds]


def delta_bounds(event: Event, epsilons: Array) -> Array:
    """The least δ that any order gives at each ε: `renyi-conversion` solved for δ."""
    exponents = _TILTS * (curve(event, _TILTS) * (1 + _MARGIN) - epsilons[:, None] - np.log1p(1 / _TILTS))
    least = np.exp(np.minimum(exponents - np.log1p(_TILTS), 0).min(axis=1))
    return np.asarray(np.minimum(least + float(basic.failure(event)), 1.0))
