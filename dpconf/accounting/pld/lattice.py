"""Put each step on the grid of a layout, with its masses tilted by e^(λ·loss).

Up to three rows stand for a step: P of the dominating pair, and P and Q of the merged one.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpconf.accounting.pld.discretise import Sketch, log_sum, merged, spread
from dpconf.accounting.pld.layout import COARSENING, Layout
from dpconf.accounting.pld.pairs import Array, Pair
from dpconf.accounting.pld.stacks import Stack

#: Below this many points, choosing some of them costs more than it saves.
_FEW_POINTS = 400
#: About how many numbers are worked on at once, so that they stay in the processor's cache.
_AT_ONCE = 1 << 16


class Placed(NamedTuple):
    """Some steps of a stack. The first axis is the row, and the second the step."""

    counts: Array
    #: Masses that add to 1, and their places on the grid.
    masses: Array
    places: NDArray[np.intp]
    origin: Array
    log_norm: Array
    log_guard: Array
    #: For each step, the mass above its last edge.
    infinite: Array

    def some(self, steps: slice) -> "Placed":
        origin, log_norm, log_guard = (part[:, steps] for part in (self.origin, self.log_norm, self.log_guard))
        masses, places = self.masses[:, steps], self.places[:, steps]
        return Placed(self.counts[steps], masses, places, origin, log_norm, log_guard, self.infinite[steps])


def _edge_places(sketch: Sketch, origins: Array, lasts: Array, layout: Layout) -> Array:
    """The grid points that serve as edges. Any choice is valid; cells are widest where the tilted mass is thinnest.

    A cell's error goes with its mass times its width squared, which is least for widths ∝ density^(−1/3).
    """
    if (most := int(lasts.max())) * len(lasts) < _FEW_POINTS or layout.widest_cell < 1.5:
        return np.asarray(np.minimum(np.arange(most + 1.0), lasts))
    marks = np.minimum(np.maximum((sketch.edges - origins) / layout.step, 0), lasts)
    marks[:, 0], marks[:, -1:] = 0, lasts
    lengths = marks[:, 1:] - marks[:, :-1]
    weights = sketch.atoms.log_mass + np.array([0, layout.tilt, layout.saddle])[:, None, None] * sketch.atoms.loss
    claims = np.cbrt(np.exp((weights - log_sum(weights)[..., None]).max(0)) * lengths**2)
    claims *= np.sqrt(claims.sum(1, keepdims=True) / COARSENING)
    points = np.zeros_like(marks)
    points[:, 1:] = np.fmin(np.maximum(claims, lengths / layout.widest_cell), lengths).cumsum(1)
    levels = np.arange((count := math.ceil(points[:, -1].max())) + 1) / count
    # One interpolation serves all the rows, laid end to end.
    apart = 2.0 * np.arange(len(marks))[:, None]
    places = np.rint(np.interp(levels + apart, (points / points[:, -1:] + apart).ravel(), marks.ravel()))
    places[:, 0], places[:, -1:] = 0, lasts
    return np.maximum.accumulate(places, axis=1)


def _placed(pair: Pair, counts: Array, places: Array, edges: Array, layout: Layout, rows: int) -> Placed:
    step, tilt, origins = layout.step, layout.tilt, edges[:, :1]
    cells = pair.cells(edges[0] if len(edges) == 1 else edges)
    if len(edges) == 1:
        cells = type(cells)(*(column[None] for column in cells))
    dominating, infinite = spread(cells, edges)
    logs, (at, labels) = np.empty((rows, *edges.shape)), np.empty((2, rows, *edges.shape))
    logs[0], at[0], labels[0], origin = dominating.log_mass + tilt * edges, places, edges, np.empty((rows, len(edges)))
    origin[0] = origins[:, 0]
    if rows > 1:
        # A cell is labelled by a grid point within it, shifted so that a label is its loss on average.
        loss, log_p = merged(cells, edges)
        left = places[:, :-1]
        within = np.maximum(np.minimum(np.floor((loss - origins) / step), places[:, 1:] - 1), left)
        points, weights = edges[:, :-1] + step * (within - left), log_p + tilt * loss
        shift = (np.exp(weights - log_sum(weights)[:, None]) * (loss - points)).sum(1, keepdims=True)
        at[1:, :, :-1], labels[1:, :, :-1], origin[1:] = within, points + shift, (origins + shift)[:, 0]
        at[1:, :, -1], labels[1:, :, -1], logs[1:, :, -1] = 0, 0, -np.inf
        logs[1, :, :-1] = log_p + tilt * labels[1, :, :-1]
        logs[2, :, :-1] = logs[1, :, :-1] + (labels[1, :, :-1] - loss)
    log_norm, log_guard = log_sum(logs), log_sum(logs + (layout.guard - tilt) * labels)
    masses = np.exp(logs - log_norm[..., None])
    return Placed(counts, masses, at.astype(np.intp) % layout.size, origin, log_norm, log_guard, infinite)


def place(stack: Stack, layout: Layout, rows: int) -> Iterator[Placed]:
    sketch, step = stack.sketch, layout.step
    low, high, from_top = sketch.low.reshape(-1, 1), sketch.high.reshape(-1, 1), sketch.from_top.reshape(-1, 1)
    lasts = np.ceil((high - low) / step)
    places = _edge_places(sketch, np.where(from_top, high - step * lasts, low), lasts, layout)
    # Measured from the end that mass may pile up against, so that rounding cannot move that end.
    edges = np.where(from_top, high - step * (lasts - places), low + step * places)
    height = max(_AT_ONCE // (rows * places.shape[1]), 1)
    for start in range(0, len(places), height):
        some = slice(start, start + height)
        yield _placed(stack.part(some), stack.counts[some], places[some], edges[some], layout, rows)
