"""Pairs of output laws (P, Q), seen through the masses that they give to intervals of loss.

Arrays run along their last axis, so that one call can serve a whole stack of like pairs.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

Array = NDArray[np.float64]


class Cells(NamedTuple):
    """For n edges, the n + 1 intervals of loss that they make: log P, log Q and log(P/Q) of each."""

    log_p: Array
    log_q: Array
    loss: Array


class Pair(ABC):
    """Outcomes that only one of the laws can give lie in no cell: their masses are `p_only` and `q_only`."""

    @property
    def family(self) -> Hashable:
        """Pairs of one family can be `stacked`. None if it has no such family."""
        return None

    @abstractmethod
    def landmarks(self, tail: float) -> Array:
        """Ascending losses that outline both laws, with at most `tail` of either beyond each end."""

    @abstractmethod
    def cells(self, edges: Array) -> Cells: ...

    @property
    def p_only(self) -> float:
        return 0.0

    @property
    def q_only(self) -> float:
        return 0.0


Term = tuple[Pair, int]


def stacked(pairs: Sequence[Any]) -> Pair:
    """One pair whose parameters are columns, with a row for each of these."""
    columns = zip(*(vars(pair).values() for pair in pairs), strict=True)
    parts = (stacked(column) if isinstance(column[0], Pair) else np.array(column, float)[:, None] for column in columns)
    return type(pairs[0])(*parts)  # type: ignore[no-any-return]


def framed(values: NDArray[Any], first: Any, last: Any) -> NDArray[Any]:
    """The values with one more at each end."""
    found = np.empty((*values.shape[:-1], values.shape[-1] + 2), values.dtype)
    found[..., :1], found[..., 1:-1], found[..., -1:] = first, values, last
    return found


def cell_of(edges: Array, place: Array | float) -> NDArray[np.bool_]:
    """Marks the cell that holds this place: the one after the last edge below it."""
    below = framed(edges < place, True, False)
    return below[..., :-1] > below[..., 1:]


def enclose(losses: Array) -> Array:
    """Landmarks whose ends lie just outside the given ones, so that rounding cannot push an atom past them."""
    first, last = losses[..., :1], losses[..., -1:]
    return framed(losses[..., 1:-1], first - (1e-12 * abs(first) + 1e-300), last + (1e-12 * abs(last) + 1e-300))


def from_masses(log_p: Array, log_q: Array) -> Cells:
    loss = log_p - log_q
    loss[np.isnan(loss)] = 0
    return Cells(log_p, log_q, loss)


def log_difference(larger: Array, smaller: Array) -> Array:
    return np.where(larger > smaller, larger + np.log(-np.expm1(smaller - larger)), -np.inf)


def log_normal_tail(distance: Array) -> Array:
    return log_ndtr(-distance)


def log_symmetric_masses(points: Array, log_tail: Callable[[Array], Array] = log_normal_tail) -> Array:
    """The log mass of a symmetric law below, between and above ascending points, each from its nearer tail."""
    tails = framed(log_tail(np.abs(points)), -np.inf, -np.inf)
    left, right, middle = tails[..., :-1], tails[..., 1:], cell_of(points, 0.0)
    masses = log_difference(np.maximum(left, right), np.minimum(left, right))
    masses[middle] = np.log1p(-np.minimum(np.exp(left[middle]) + np.exp(right[middle]), 1))
    return masses


#: From −1 to 1: evenly, and crowded towards the ends.
_EVEN, ARCHED = np.linspace(-1, 1, 104), np.sin(np.linspace(-math.pi / 2, math.pi / 2, 33))


@dataclass(frozen=True)
class GaussianPair(Pair):
    """N(μ, 1) against N(0, 1)."""

    mu: float

    @property
    def family(self) -> Hashable:
        return GaussianPair if self.mu <= 3 else None

    def landmarks(self, tail: float) -> Array:
        reach, mean = -NormalDist().inv_cdf(tail) * self.mu, self.mu**2 / 2
        if isinstance(self.mu, np.ndarray) or self.mu <= 3:
            return _EVEN * (mean + reach)
        if mean < reach:
            return np.linspace(-mean - reach, mean + reach, 96 + int(8 * self.mu))
        return np.concatenate((_EVEN * reach - mean, _EVEN * reach + mean))

    def cells(self, edges: Array) -> Cells:
        z, half = edges / self.mu, self.mu / 2
        return from_masses(*log_symmetric_masses(np.array((z - half, z + half))))


@dataclass(frozen=True)
class LaplacePair(Pair):
    """Laplace(ε, 1) against Laplace(0, 1): atoms at ±ε, and a density e^((L − ε)/2)/4 between them."""

    epsilon: float

    @property
    def family(self) -> Hashable:
        return LaplacePair

    def landmarks(self, tail: float) -> Array:
        return enclose(self.epsilon * ARCHED)

    def cells(self, edges: Array) -> Cells:
        ends = framed(edges.clip(-self.epsilon, self.epsilon), -self.epsilon, self.epsilon)
        log_width = np.log(-np.expm1((ends[..., :-1] - ends[..., 1:]) / 2) / 2)
        log_p = log_width + (ends[..., 1:] - self.epsilon) / 2
        log_q = log_width - (ends[..., :-1] + self.epsilon) / 2
        heavy, light = -math.log(2), -math.log(2) - np.ravel(self.epsilon)
        for place, p, q in ((-self.epsilon, light, heavy), (self.epsilon, heavy, light)):
            cell = cell_of(edges, place)
            log_p[cell], log_q[cell] = np.logaddexp(log_p[cell], p), np.logaddexp(log_q[cell], q)
        return from_masses(log_p, log_q)


@dataclass(frozen=True)
class SampledPair(Pair):
    """(1 − q)·Q + q·P against Q (theorem `poisson-sampling`)."""

    base: Pair
    rate: float

    @property
    def family(self) -> Hashable:
        return (family := self.base.family) and (SampledPair, family)

    @property
    def p_only(self) -> float:
        return self.rate * self.base.p_only

    def _amplify(self, loss: Array) -> Array:
        large = np.logaddexp(np.log1p(-self.rate), np.log(self.rate) + loss)
        return np.where(np.abs(loss) < 1, np.log1p(self.rate * np.expm1(loss)), large)

    def landmarks(self, tail: float) -> Array:
        losses = self.base.landmarks(tail)
        return enclose(self._amplify(np.append(-np.inf, losses) if self.base.q_only else losses))

    def cells(self, edges: Array) -> Cells:
        large = edges + np.log1p((self.rate - 1) * np.exp(-edges)) - np.log(self.rate)
        inner = np.where(edges > 1, large, np.log1p(np.maximum(np.expm1(edges) / self.rate, -1)))
        log_p, log_q, loss = self.base.cells(inner)
        if self.base.q_only:
            cell = np.searchsorted(edges, math.log1p(-self.rate))
            log_q[cell] = np.logaddexp(log_q[cell], math.log(self.base.q_only))
            loss[cell] = log_p[cell] - log_q[cell]
        mixed = np.logaddexp(np.log1p(-self.rate) + log_q, np.log(self.rate) + log_p)
        return Cells(mixed, log_q, self._amplify(loss))


@dataclass(frozen=True)
class Reversed(Pair):
    base: Pair

    @property
    def family(self) -> Hashable:
        return (family := self.base.family) and (Reversed, family)

    @property
    def p_only(self) -> float:
        return self.base.q_only

    @property
    def q_only(self) -> float:
        return self.base.p_only

    def landmarks(self, tail: float) -> Array:
        return -self.base.landmarks(tail)[..., ::-1]

    def cells(self, edges: Array) -> Cells:
        log_p, log_q, loss = self.base.cells(-edges[..., ::-1])
        return Cells(log_q[..., ::-1], log_p[..., ::-1], -loss[..., ::-1])
