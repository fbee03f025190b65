"""Composition by direct convolution on graded grids, for what one tilted FFT cannot resolve.

Very heavy tails leave no tilt that lifts the deciding masses above round-off, and very long runs need too many
points. Here the grid is fine near the bulk and coarsens outwards, and it is chosen again at every squaring.
Only positive numbers are added, so every mass keeps its relative accuracy.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpconf.accounting.bound import Bracket
from dpconf.accounting.pld.discretise import Sketch, Tails, least_epsilon, merged, spread, upper_share
from dpconf.accounting.pld.pairs import Array, Pair, Term

#: How much coarser each level is than the one inside it.
_RATIO = 4
#: Allowances, for each step composed, for rounding in the masses (relative) and in merged losses (absolute).
_MASS_ERROR, _LOSS_ERROR = 1e-12, 2e-15


class Law(NamedTuple):
    """Ascending losses with their masses under P, the mass cut from the top, and the number of steps composed."""

    loss: Array
    mass: Array
    infinite: float
    steps: int


class _Row(NamedTuple):
    """Masses at consecutive points of one level, from index `start`. A second row is Q·e^loss."""

    start: int
    masses: Array


def _bulk(loss: Array, mass: Array) -> tuple[float, float]:
    """The median, and the mean distance from it: a scale that rare large losses do not inflate."""
    total = np.cumsum(mass)
    median = float(loss[np.searchsorted(total, total[-1] / 2)])
    return median, float(mass @ np.abs(loss - median) / total[-1])


def _convolve(first: _Row, second: _Row) -> _Row:
    masses = np.array([np.convolve(a, b) for a, b in zip(first.masses, second.masses, strict=True)])
    return _Row(first.start + second.start, masses)


def _add(*rows: _Row | None) -> _Row | None:
    present = [row for row in rows if row is not None]
    if len(present) < 2:
        return present[0] if present else None
    start = min(row.start for row in present)
    total = np.zeros((len(present[0].masses), max(row.start + row.masses.shape[1] for row in present) - start))
    for row in present:
        total[:, row.start - start : row.start - start + row.masses.shape[1]] += row.masses
    return _Row(start, total)


@dataclass(frozen=True)
class Composer:
    """Composes laws that dominate the truth, or laws that the truth dominates."""

    dominating: bool
    #: Grid points on each side of the centre, on every level.
    points: int
    tails: Tails

    def _finest_step(self, scale: float, reach: float) -> float:
        # A power of two, so that the grids of successive stages nest.
        return float(2.0 ** math.floor(math.log2(max(16 * scale, 1e-9 * reach, 1e-100) / self.points)))

    def discretise(self, pair: Pair, sketch: Sketch) -> Law:
        centre, scale = _bulk(sketch.atoms.loss, np.exp(sketch.atoms.log_mass))
        reach = float(sketch.high - sketch.low)
        step = self._finest_step(scale, reach) / 2
        steps = step * float(_RATIO) ** np.arange(max(0, math.ceil(math.log(reach / step / self.points, _RATIO))) + 1)
        edges = centre + np.outer(steps, np.arange(-2 * self.points, 2 * self.points + 1)).ravel().astype(np.float64)
        edges = np.unique(np.clip(edges, sketch.low, sketch.high))
        cells = pair.cells(edges)
        atoms, infinite = spread(cells, edges) if self.dominating else (merged(cells, edges), np.zeros(()))
        return self._trimmed(atoms.loss, np.exp(atoms.log_mass), float(infinite), 1)

    def _trimmed(self, loss: Array, mass: Array, infinite: float, steps: int) -> Law:
        order = np.argsort(loss, kind="stable")
        order = order[mass[order] > 0]
        loss, mass = loss[order], mass[order]
        below, above = np.cumsum(mass), np.cumsum(mass[::-1])
        first = min(int(np.searchsorted(below, self.tails.low * steps / 16)), len(mass) - 1)
        cut = min(int(np.searchsorted(above, self.tails.high * steps / 16)), len(mass) - 1 - first)
        loss, mass = loss[first : len(loss) - cut], mass[first : len(mass) - cut]
        if self.dominating:
            mass[0] = below[first]
            infinite += above[cut - 1] if cut else 0.0
        return Law(loss, mass, infinite, steps)

    def _project(self, offset: Array, mass: Array, step: float) -> _Row | None:
        """Atoms, at ascending distances from the centre, moved onto multiples of `step`."""
        if not len(offset):
            return None
        index = (np.floor if self.dominating else np.rint)(offset / step)
        start, excess = int(index[0]), offset - index * step
        places = (index - start).astype(np.intp)
        if self.dominating:
            raised = mass * upper_share(excess, step)
            masses = np.bincount(places, mass - raised, places[-1] + 2).astype(float)
            masses[1:] += np.bincount(places, raised)
            return _Row(start, masses[None])
        # Leaving an outcome out, or overstating Q, can only weaken the attack.
        mass = np.where(excess > -200, mass, 0.0)
        q_scaled = mass * np.exp(np.clip(-excess, -200, 200))
        return _Row(start, np.array([np.bincount(places, mass), np.bincount(places, q_scaled)]))

    def _atoms(self, row: _Row, step: float) -> tuple[Array, Array]:
        offset = step * (row.start + np.arange(row.masses.shape[1], dtype=float))
        if self.dominating:
            return offset, row.masses[0]
        p, q_scaled = row.masses
        usable = np.minimum(p, q_scaled) > 1e-290
        return offset[usable] + np.log(p[usable] / q_scaled[usable]), p[usable]

    def _levels(self, law: Law, centre: float, step: float) -> Iterator[tuple[_Row | None, _Row | None]]:
        """For each level outwards: the mass that first appears on it, and all the mass further in."""
        offset = law.loss - centre
        low = high = int(np.searchsorted(offset, 0.0))
        inner = None
        while True:
            start, stop = map(int, np.searchsorted(offset, (-self.points * step, self.points * step)))
            ring = np.r_[start:low, high:stop]
            new = self._project(offset[ring], law.mass[ring], step)
            yield new, inner
            whole, low, high = _add(new, inner), start, stop
            inner = whole and self._project(*self._ascending(whole, step), step * _RATIO)
            step *= _RATIO

    def _ascending(self, row: _Row, step: float) -> tuple[Array, Array]:
        offset, mass = self._atoms(row, step)
        order = np.argsort(offset, kind="stable")
        return offset[order], mass[order]

    def multiply(self, first: Law, second: Law) -> Law:
        (centre, scale), (other_centre, other_scale) = _bulk(*first[:2]), _bulk(*second[:2])
        reach = max(first.loss[-1] - first.loss[0], second.loss[-1] - second.loss[0])
        step = self._finest_step(max(scale, other_scale), reach)
        ours, theirs = self._levels(first, centre, step), self._levels(second, other_centre, step)
        parts = []
        while True:
            new, inner = next(ours)
            if second is first:
                products = [(new, _add(new, inner, inner))]
            else:
                other_new, other_inner = next(theirs)
                products = [(new, _add(other_new, other_inner)), (inner, other_new)]
            if level := _add(*(_convolve(a, b) for a, b in products if a and b)):
                parts.append(self._atoms(level, step))
            if self.points * step > reach:
                break
            step *= _RATIO
        offset, mass = (np.concatenate(column) for column in zip(*parts, strict=True))
        infinite, steps = first.infinite + second.infinite, first.steps + second.steps
        return self._trimmed(centre + other_centre + offset, mass, infinite, steps)

    def _power(self, law: Law, count: int) -> Law:
        result = law
        for bit in f"{count:b}"[1:]:
            result = self.multiply(result, result)
            if bit == "1":
                result = self.multiply(result, law)
        return result

    def compose(self, terms: list[Term], sketches: list[Sketch]) -> Law:
        laws = [
            self._power(self.discretise(pair, sketch), count)
            for (pair, count), sketch in zip(terms, sketches, strict=True)
        ]
        while len(laws) > 1:  # oldest first, so that laws of a like size meet
            laws = [*laws[2:], self.multiply(laws[0], laws[1])]
        return laws[0]


def graded_bracket(terms: list[Term], sketches: list[Sketch], tails: Tails, delta: float, points: int) -> Bracket:
    high = Composer(True, points, tails).compose(terms, sketches)
    low = Composer(False, points, tails).compose(terms, sketches)
    slack = math.exp(min(_MASS_ERROR * high.steps, 100))
    left = delta / slack - high.infinite
    upper = least_epsilon(high.loss, high.mass, high.mass, left) if left > 0 else math.inf
    lower = least_epsilon(low.loss, low.mass, low.mass, delta * slack) - _LOSS_ERROR * low.steps
    return Bracket(max(0.0, lower), upper and upper + _LOSS_ERROR * high.steps)
