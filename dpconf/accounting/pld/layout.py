"""Choose the tilt, grid step and window for a composition. A poor choice widens the bracket; it cannot falsify it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpconf.accounting.pld.discretise import NEGLIGIBLE, Sketch
from dpconf.accounting.pld.pairs import Array

_LARGEST_GRID = 1 << 20
#: The share by which wider cells, where the mass is thin, may add to the grid's error.
COARSENING = 0.12
#: Log of how far the masses that decide δ may lie below the tilted bulk before round-off reaches them.
_DEEPEST = 26.0
#: Tilts to try: first times the whole loss's deviation, then as multiples of the best of those.
_SCAN, _AROUND = np.geomspace(1e-3, 1e6, 30), np.geomspace(1 / 8, 8, 37)
#: Where a stack's rows are cut, by their share of its variance.
_STAND_INS = np.array([0.2, 0.4, 0.6, 0.8, 0.95, 2])


@dataclass(frozen=True)
class Layout:
    tilt: float
    #: A larger tilt, whose Chernoff bound limits the mass beyond the window.
    guard: float
    step: float
    size: int
    #: The tilt with the least Chernoff bound, and the most grid steps that one cell may span.
    saddle: float
    widest_cell: float


def _stand_ins(weights: Array, variances: Array) -> tuple[NDArray[np.intp], Array]:
    """A few rows of a stack, with counts that give them the variance of them all."""
    order = variances.argsort()
    shares = (weights * variances)[order]
    ends = np.unique(shares.cumsum().searchsorted(shares.sum() * _STAND_INS).clip(max=len(order) - 1))
    totals = np.add.reduceat(shares, np.append(0, ends[:-1] + 1))
    return order[ends], totals / np.maximum(variances[order[ends]], 1e-300)


class Cumulants:
    """K(λ) = log E[e^(λ·L)] of the whole composition, estimated from sketches."""

    def __init__(self, sketches: Sequence[Sketch], counts: Sequence[int | Array]) -> None:
        self._rows, variance, self._offset = [], 0.0, 0.0
        self.top = self.widest = self.steps = 0.0
        for sketch, count in zip(sketches, counts, strict=True):
            (loss, log_mass), weights = sketch.atoms, np.array(count, float, ndmin=1)
            loss, log_mass = loss.reshape(len(weights), -1), log_mass.reshape(len(weights), -1)
            mass = np.exp(log_mass)
            total = mass.sum(1, keepdims=True)
            means = (mass * loss).sum(1, keepdims=True) / total
            variances = (mass * (loss - means) ** 2 / total).sum(1)
            variance += weights @ variances
            self.top += float(weights @ np.ravel(sketch.high))
            self.widest = max(self.widest, float((sketch.high - sketch.low).max()))
            self.steps += float(weights.sum())
            self._offset += float(weights @ means[:, 0])
            centred, log_mass = loss - means, log_mass - np.log(total)
            if len(weights) > len(_STAND_INS):
                chosen, weights = _stand_ins(weights, variances)
                centred, log_mass = centred[chosen], log_mass[chosen]
            self._rows.append((centred, log_mass, weights))
        self.deviation = math.sqrt(variance)

    @property
    def is_resolvable(self) -> bool:
        """Whether floating point can tell the losses apart; a lone loss of 0 needs no telling."""
        return self.deviation >= (0 if self.widest < 1e-200 else 1e-12) and abs(self.top) < 1e12

    def __call__(self, tilts: Array) -> Array:
        found = tilts * self._offset
        for loss, log_mass, counts in self._rows:
            exponents = tilts[:, None, None] * loss + log_mass
            peaks = exponents.max(2)
            sums = np.exp(np.maximum(exponents - peaks[..., None], -700)).sum(2)
            found += (peaks + np.log(sums)) @ counts
        return found


def chernoff(cumulants: Array, tilts: Array, delta: float) -> Array:
    """The ε that each tilt's moment bound gives (theorem `renyi-conversion`)."""
    return (cumulants - math.log(delta) - np.log1p(tilts)) / tilts - np.log1p(1 / tilts)


def _fast_size(least: float) -> int:
    """An FFT is quick for a power of two times one of these."""
    return min(odd << max(math.ceil(math.log2(least / odd)), 1) for odd in (1, 3, 5, 9, 15, 25, 27, 45))


def choose_layout(
    cumulants: Cumulants, delta: float, tolerance: float, estimate: float | None = None, widest_step: float = math.inf
) -> Layout | None:
    """A layout that should give a bracket of this relative width, or None if no uniform grid can."""
    if not (cumulants.deviation > 0 and cumulants.is_resolvable):
        return None
    tilts = _SCAN / cumulants.deviation
    bounds = chernoff(cumulants(tilts), tilts, delta)
    # Against the top of a bounded loss the best tilt is astronomical, so take the first that is nearly as good.
    saddle = tilts[np.argmax(bounds <= bounds.min() + tolerance / 4 * abs(bounds.min()))]
    tilts = saddle * _AROUND
    moments = cumulants(tilts)
    if estimate is None:
        bounds = chernoff(moments, tilts, delta)[:25]
        best = np.argmin(bounds)
        estimate = min(max(bounds[best] - 1 / tilts[best], bounds[best] / 2), cumulants.top)
    estimate = max(estimate, cumulants.deviation * 1e-3)

    depth = moments - tilts * estimate * (1 + tolerance / 4) - math.log(delta)
    usable = depth + np.log1p(cumulants.steps) / 2 <= _DEEPEST
    usable &= depth <= depth[:25].min() + 6
    usable[25:] = False
    # The window must hold off two kinds of wrap-around: from below, damped by the tilt, and from above.
    margin = -math.log(NEGLIGIBLE)
    lead = tilts - tilts[:, None]
    from_above = np.where(lead > 0, (depth + margin) / lead, np.inf)
    reach = (depth + margin) / tilts
    widths = np.maximum(np.maximum(from_above, reach).min(axis=1), (margin - math.log(delta)) / tilts)
    if not usable.any():
        return None
    chosen = int(np.argmin(np.where(usable, widths, np.inf)))
    guard = int(np.argmin(np.maximum(from_above[chosen], reach)))

    # Both ends together add a variance of step²/4 for each step, which moves ε by (λ + 1)/2 times as much.
    saddle = min(tilts[np.argmin(depth[:25])], 2 * saddle)
    step = min(math.sqrt(8 * 0.75 * tolerance * estimate / (cumulants.steps * (saddle + 1))), widest_step)
    size = 1.1 * widths[chosen] / step + 16
    if max(size, cumulants.widest / step) > _LARGEST_GRID:
        return None
    # Where one large loss decides ε, a cell this wide adds no more error than a small part of the steps do.
    widest_cell = max(math.sqrt(COARSENING * cumulants.steps), 1)
    return Layout(float(tilts[chosen]), float(tilts[guard]), step, _fast_size(size), float(saddle), widest_cell)
