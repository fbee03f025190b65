"""Composition by direct convolution on graded grids, for what one tilted FFT cannot resolve.

Very heavy tails leave no tilt that lifts the deciding masses above round-off, and very long runs need too many
points. Here the grid is a series of *levels* around the bulk, each coarser and wider than the one inside it, and it is
chosen again for every product. Only positive numbers are added, so every mass keeps its relative accuracy.

Masses move onto a level in one of two ways. For the upper end they are split between the points on either side, which
dominates (theorem `connect-the-dots`). For the lower end those nearest one point are merged into one outcome, which
is post-processing. Either holds on any grid.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dpconf.accounting.pld.discretise import Tails, least_epsilon, merged, spread, upper_share
from dpconf.accounting.pld.pairs import Pair, Term
from dpconf.accounting.pld.sketch import Sketch
from dpconf.support.arrays import Floats

#: How much coarser each level is than the one inside it.
_RATIO = 4
#: The finest level reaches about this many times the scale of the bulk, and at least this share of all losses' range.
_SCALES_COVERED = 16
_LEAST_RANGE_COVERED = 1e-9
#: Each trimming may cut one part in this many of the tails that its steps are allowed.
_TRIMMINGS = 16
#: The allowance, for each step composed, for relative rounding in the masses,
_MASS_ERROR = 1e-12
#: and for absolute rounding in the losses.
_LOSS_ERROR = 2e-15
#: An outcome further than this from its point would overflow Q·e^offset.
_FARTHEST_MERGED = 200
#: A smaller mass is near underflow, and has lost the digits that a merged outcome's loss needs.
_LEAST_MASS = 1e-290
#: Arrays of this length or more are convolved in blocks of this many.
_LEAST_BLOCKED = 1500
_BLOCK = 64
#: A product that holds little of the whole gets fewer points: down to so many, or so many among more terms than this.
_AMPLE_POINTS = 1000
_LEAST_POINTS = 100
_FEW_TERMS = 8


class FiniteLaw(NamedTuple):
    """A privacy loss distribution with finitely many losses."""

    #: Ascending losses, and their masses under P.
    loss: Floats
    mass: Floats
    #: For a dominating law, at least the mass that was cut from the top and so counts as infinite loss.
    infinite: float
    #: The number of steps composed.
    steps: int


class _Power(NamedTuple):
    """A law that is still to be composed so many times. The commonest sorts first, and among equals the oldest."""

    negated_times: int
    age: int
    law: FiniteLaw
    #: Roughly that of the law. It only steers.
    variance: float

    @property
    def times(self) -> int:
        return -self.negated_times


class _Level(NamedTuple):
    """Masses at the consecutive multiples `start`, `start` + 1, … of one level's step, from the centre."""

    start: int
    #: The first row is P. For the lower end a second row is Q·e^offset, which convolves in the same way.
    masses: Floats

    @property
    def stop(self) -> int:
        return self.start + int(self.masses.shape[1])


def _bulk(loss: Floats, mass: Floats) -> tuple[float, float]:
    """The median, and the mean distance from it: a scale that rare large losses do not inflate. It only steers."""
    below = mass.cumsum()
    median = float(loss[below.searchsorted(below[-1] / 2)])
    return median, float(mass @ np.abs(loss - median) / below[-1])


def least_points(points: int, terms: int) -> float:
    """The points of a product that holds little of the whole. It only steers."""
    return _AMPLE_POINTS if terms <= _FEW_TERMS else max(points / math.pow(terms, 0.25), _LEAST_POINTS)


def _reach(law: FiniteLaw, centre: float) -> float:
    """How far from the centre its farthest loss lies."""
    return float(max(centre - law.loss[0], law.loss[-1] - centre))


def _convolution(first: Floats, second: Floats) -> Floats:
    """`np.convolve`. Long arrays get the same products from a product of matrices, which is twice as fast."""
    if min(len(first), len(second)) < _LEAST_BLOCKED:
        return np.convolve(first, second)
    blocks = np.pad(first, (0, -len(first) % _BLOCK)).reshape(-1, _BLOCK)
    width = len(second) + _BLOCK - 1
    shifted = np.zeros((_BLOCK, width))
    for shift in range(_BLOCK):
        shifted[shift, shift : shift + len(second)] = second
    total = np.zeros(blocks.size + width)
    for start in range(0, len(blocks), _BLOCK):
        for number, partial_sums in enumerate(blocks[start : start + _BLOCK] @ shifted, start):
            total[number * _BLOCK : number * _BLOCK + width] += partial_sums
    return total[: len(first) + len(second) - 1]


def _convolve(first: _Level | None, second: _Level | None) -> _Level | None:
    """The convolution of masses on one level. Here and below, None stands for no mass."""
    if first is None or second is None:
        return None
    masses = np.array([_convolution(ours, theirs) for ours, theirs in zip(first.masses, second.masses, strict=True)])
    return _Level(first.start + second.start, masses)


def _add(*levels: _Level | None) -> _Level | None:
    """The sum of masses on one level."""
    present = [level for level in levels if level is not None]
    if len(present) < 2:
        return present[0] if present else None
    start = min(level.start for level in present)
    stop = max(level.stop for level in present)
    total = np.zeros((len(present[0].masses), stop - start))
    for level in present:
        total[:, level.start - start : level.stop - start] += level.masses
    return _Level(start, total)


def _split_onto(offset: Floats, mass: Floats, step: float) -> _Level:
    """Atoms at ascending offsets, each split between the multiples of `step` around it. The result dominates them."""
    below = np.floor(offset / step)
    start = int(below[0])
    places = (below - start).astype(np.intp)
    raised = mass * upper_share(offset - below * step, step)
    masses = np.asarray(np.bincount(places, mass - raised, places[-1] + 2), float)
    masses[1:] += np.bincount(places, raised)
    return _Level(start, masses[None])


def _merged_onto(offset: Floats, mass: Floats, step: float) -> _Level:
    """Atoms at ascending offsets, merged at the nearest multiple of `step`. They dominate the result."""
    nearest = np.rint(offset / step)
    start = int(nearest[0])
    places = (nearest - start).astype(np.intp)
    excess = offset - nearest * step
    # Leaving an outcome out, or overstating Q, can only weaken the attack.
    p = np.where(excess > -_FARTHEST_MERGED, mass, 0.0)
    q_scaled = p * np.exp(-np.minimum(np.maximum(excess, -_FARTHEST_MERGED), _FARTHEST_MERGED))
    return _Level(start, np.array([np.bincount(places, p), np.bincount(places, q_scaled)]))


@dataclass(frozen=True)
class GradedComposer:
    """Composes laws that dominate the truth, or laws that the truth dominates. Every method keeps that direction."""

    dominating: bool
    #: Grid points on each side of the centre, on every level.
    points: int
    tails: Tails

    def compose(self, terms: list[Term], sketches: list[Sketch]) -> FiniteLaw:
        """The law of the sum of all the terms' finite losses. Callers charge each pair's `p_only`."""
        counts = [count for _, count in terms]
        variances = [_bulk(sketch.atoms.loss, np.exp(sketch.atoms.log_mass))[1] ** 2 for sketch in sketches]
        whole = float(np.dot(counts, variances))
        least = least_points(self.points, len(terms))

        def composer_for(variance: float, least: float = least) -> GradedComposer:
            """Error goes with variance/points² and work with points², which this balances. It only steers."""
            share = variance / whole if whole else 1
            return replace(self, points=min(int(max(self.points * share**0.25, least)), self.points))

        ages = itertools.count()
        powers = [
            _Power(-count, next(ages), composer_for(count * variance)._discretised(pair, sketch), variance)
            for (pair, count), sketch, variance in zip(terms, sketches, variances, strict=True)
        ]
        # With a = k·b + r, x^a·y^b is (x^k·y)^b·x^r. So many terms take a product or two each, whatever their counts.
        heapq.heapify(powers)
        while len(powers) > 1:
            most = heapq.heappop(powers)
            second = heapq.heappop(powers)
            times, rest = divmod(most.times, second.times)
            variance = times * most.variance + second.variance
            composer = composer_for(second.times * variance)
            for_power = composer_for(second.times * times * most.variance, min(composer.points, _AMPLE_POINTS))
            power = for_power._power(most.law, times)
            law = composer.product(power, second.law)
            heapq.heappush(powers, _Power(-second.times, next(ages), law, variance))
            if rest:
                heapq.heappush(powers, most._replace(negated_times=-rest))
        return self._power(powers[0].law, powers[0].times)

    def _discretised(self, pair: Pair, sketch: Sketch) -> FiniteLaw:
        """One step's law."""
        edges = self._first_edges(sketch)
        cells = pair.cells(edges)
        if self.dominating:
            atoms, infinite = spread(cells, edges)
            return self._trimmed(atoms.loss, np.exp(atoms.log_mass), float(infinite), steps=1)
        atoms = merged(cells, edges)
        return self._trimmed(atoms.loss, np.exp(atoms.log_mass), 0.0, steps=1)

    def _power(self, law: FiniteLaw, count: int) -> FiniteLaw:
        """The law composed with itself, by squaring and multiplying."""
        power = law
        for bit in f"{count:b}"[1:]:
            power = self.product(power, power)
            if bit == "1":
                power = self.product(power, law)
        return power

    def product(self, first: FiniteLaw, second: FiniteLaw) -> FiniteLaw:
        """The law of the sum of two independent losses. Each two masses meet once, on the coarser of their levels."""
        first_centre, first_scale = _bulk(first.loss, first.mass)
        second_centre, second_scale = (
            (first_centre, first_scale) if second is first else _bulk(second.loss, second.mass)
        )
        reach = max(_reach(first, first_centre), _reach(second, second_centre))
        step = self._finest_step(max(first_scale, second_scale), reach)
        first_levels = self._levels(first, first_centre, step)
        second_levels = self._levels(second, second_centre, step)
        parts = []
        while True:
            first_new, first_inner = next(first_levels)
            if second is first:  # new·(new + inner) + inner·new, in one convolution
                level = _convolve(first_new, _add(first_new, first_inner, first_inner))
            else:
                second_new, second_inner = next(second_levels)
                level = _add(_convolve(first_new, _add(second_new, second_inner)), _convolve(first_inner, second_new))
            if level is not None:
                parts.append(self._atoms(level, step))
            if self.points * step > reach:  # this level holds the farthest masses of both
                break
            step *= _RATIO
        offsets, masses = zip(*parts, strict=True)
        loss = first_centre + second_centre + np.concatenate(offsets)
        return self._trimmed(loss, np.concatenate(masses), first.infinite + second.infinite, first.steps + second.steps)

    def _levels(self, law: FiniteLaw, centre: float, step: float) -> Iterator[tuple[_Level | None, _Level | None]]:
        """For each level outwards: the mass that first appears on it, and all the mass further in, moved onto it."""
        offset = law.loss - centre
        # The atoms from `inner_start` up to `inner_stop` are on the levels so far.
        inner_start = inner_stop = int(offset.searchsorted(0.0))
        inner = None
        while True:
            start, stop = offset.searchsorted((-self.points * step, self.points * step)).tolist()
            ring = np.concatenate((np.arange(start, inner_start), np.arange(inner_stop, stop)))
            new = self._onto_level(offset[ring], law.mass[ring], step)
            yield new, inner
            inner = self._coarsened(_add(new, inner), step)
            inner_start = start
            inner_stop = stop
            step *= _RATIO

    def _onto_level(self, offset: Floats, mass: Floats, step: float) -> _Level | None:
        if not len(offset):
            return None
        return _split_onto(offset, mass, step) if self.dominating else _merged_onto(offset, mass, step)

    def _coarsened(self, level: _Level | None, step: float) -> _Level | None:
        """The masses of the level with this step, moved onto the next."""
        if level is None:
            return None
        offset, mass = self._atoms(level, step)
        order = slice(None) if self.dominating else offset.argsort(kind="stable")  # merged losses lie off the grid
        return self._onto_level(offset[order], mass[order], step * _RATIO)

    def _atoms(self, level: _Level, step: float) -> tuple[Floats, Floats]:
        """A level's losses less the centre, and their masses under P. A merged outcome has the loss ln(P/Q)."""
        offset = step * np.arange(level.start, level.stop, dtype=float)
        if self.dominating:
            return offset, level.masses[0]
        p, q_scaled = level.masses
        usable = np.minimum(p, q_scaled) > _LEAST_MASS
        return offset[usable] + np.log(p[usable] / q_scaled[usable]), p[usable]

    def _trimmed(self, loss: Floats, mass: Floats, infinite: float, steps: int) -> FiniteLaw:
        """The atoms in order, without their negligible tails.

        A dominating law raises its low tail to the lowest loss that is kept, and its high tail to infinite loss. The
        other kind leaves both out.
        """
        order = loss.argsort(kind="stable")
        order = order[mass[order] > 0]
        loss = loss[order]
        mass = mass[order]
        from_bottom = mass.cumsum()
        from_top = mass[::-1].cumsum()
        low_count = min(int(from_bottom.searchsorted(self.tails.low * steps / _TRIMMINGS)), len(mass) - 1)
        high_count = min(int(from_top.searchsorted(self.tails.high * steps / _TRIMMINGS)), len(mass) - 1 - low_count)
        if self.dominating:
            mass[low_count] = from_bottom[low_count]
            infinite += from_top[high_count - 1] if high_count else 0.0
        kept = slice(low_count, len(mass) - high_count)
        return FiniteLaw(loss[kept], mass[kept], infinite, steps)

    def _finest_step(self, scale: float, reach: float) -> float:
        """A power of two, so that the grids of successive products nest. It only steers."""
        covered = max(_SCALES_COVERED * scale, _LEAST_RANGE_COVERED * reach, 1e-100)
        return float(2.0 ** math.floor(math.log2(covered / self.points)))

    def _first_edges(self, sketch: Sketch) -> Floats:
        """Ascending edges for one step, twice as dense as the levels of a product. It only steers."""
        centre, scale = _bulk(sketch.atoms.loss, np.exp(sketch.atoms.log_mass))
        reach = float(sketch.high - sketch.low)
        finest = self._finest_step(scale, reach) / 2
        coarsenings = max(0, math.ceil(math.log(reach / finest / self.points, _RATIO)))
        steps = finest * float(_RATIO) ** np.arange(coarsenings + 1)
        offsets = np.outer(steps, np.arange(-2 * self.points, 2 * self.points + 1)).ravel().astype(np.float64)
        return np.unique(np.clip(centre + offsets, sketch.low, sketch.high))


class GradedReadout(NamedTuple):
    lower: float
    #: The width that the allowance for rounding gives the bracket, which no finer grid removes. It only steers.
    allowance: float


def _mass_slack(law: FiniteLaw) -> float:
    return math.exp(min(_MASS_ERROR * law.steps, 100))


def upper_end(high: FiniteLaw, delta: float) -> float:
    """An upper end on the ε of the finite losses that this law dominates, with rounding charged."""
    delta_left = delta / _mass_slack(high) - high.infinite
    upper = least_epsilon(high.loss, high.mass, high.mass, delta_left) if delta_left > 0 else math.inf
    return upper + _LOSS_ERROR * high.steps if upper else 0.0


def lower_end(low: FiniteLaw, delta: float) -> GradedReadout:
    """A lower end on the ε of the finite losses that dominate this law, with rounding charged."""
    mass_slack = _mass_slack(low)
    loss_slack = _LOSS_ERROR * low.steps
    lower = least_epsilon(low.loss, low.mass, low.mass, delta * mass_slack)
    allowance = least_epsilon(low.loss, low.mass, low.mass, delta / mass_slack) - lower + 2 * loss_slack
    return GradedReadout(max(0.0, lower - loss_slack), allowance)


def graded_upper(terms: list[Term], sketches: list[Sketch], tails: Tails, delta: float, points: int) -> float:
    """The `upper_end` of the terms."""
    return upper_end(GradedComposer(True, points, tails).compose(terms, sketches), delta)


def graded_lower(terms: list[Term], sketches: list[Sketch], tails: Tails, delta: float, points: int) -> GradedReadout:
    """Their `lower_end`."""
    return lower_end(GradedComposer(False, points, tails).compose(terms, sketches), delta)
