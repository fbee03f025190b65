"""Finite stand-ins for a pair: one that loses at least as much privacy, and one that loses at most as much."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpconf.accounting.pld.pairs import Array, Cells, Pair, Term

#: The share of δ that each cut tail, and each kind of wrap-around, may take.
NEGLIGIBLE = 1e-6


class Atoms(NamedTuple):
    """Losses and their log masses under P."""

    loss: Array
    log_mass: Array


@dataclass(frozen=True)
class Tails:
    """The mass that one step may leave out at each end. Only the high tail adds to δ; the low one scales it."""

    low: float
    high: float

    @classmethod
    def allowed(cls, terms: list[Term], delta: float) -> "Tails":
        share = NEGLIGIBLE / sum(count for _, count in terms)
        return cls(share, share * delta)


@dataclass(frozen=True)
class Sketch:
    """A rough picture of a pair, or of each pair in a stack, from which grids are chosen."""

    edges: Array
    cells: Cells
    #: One for each bounded cell; those outside `low` to `high` have no mass.
    atoms: Atoms
    low: Array
    high: Array
    #: Whether a grid should pass through `high` rather than `low`, since mass may pile up against it.
    from_top: NDArray[np.bool_]


def outline(pair: Pair, tails: Tails) -> Sketch:
    edges = pair.landmarks(tails.high)
    cells, count = pair.cells(edges), edges.shape[-1]
    mass = np.exp(cells.log_p)
    below, above = mass.cumsum(-1)[..., :-1], mass[..., ::-1].cumsum(-1)[..., -2::-1]
    last = np.minimum(np.maximum((above > tails.high).sum(-1), 1), count - 1)
    first = np.minimum(np.maximum((below <= tails.low).sum(-1) - 1, 0), last - 1)
    rows = (np.arange(len(edges)),) * (edges.ndim - 1)
    low, high, median = (edges[*rows, place] for place in (first, last, np.minimum((below < 0.5).sum(-1), last)))
    (loss, log_mass), places = merged(cells, edges), np.arange(count - 1)
    atoms = Atoms(loss, np.where((places >= first[..., None]) & (places < last[..., None]), log_mass, -np.inf))
    return Sketch(edges, cells, atoms, low, high, (above[*rows, last] == 0) | (high - median < median - low))


#: The outline of a single pair. Successive refinements, and a solver's trials, share most of their pairs.
sketch = lru_cache(maxsize=2048)(outline)


def merged(cells: Cells, edges: Array) -> Atoms:
    """One outcome for each bounded cell. Forgetting where in a cell an outcome fell is post-processing."""
    return Atoms(np.minimum(np.maximum(cells.loss[..., 1:-1], edges[..., :-1]), edges[..., 1:]), cells.log_p[..., 1:-1])


def upper_share(excess: Array, gap: Array | float) -> Array:
    """The part of an atom, `excess` above one grid point, that goes to the next (theorem `connect-the-dots`).

    The split keeps the mass under both P and Q, so merging the two parts again gives the atom back.
    """
    return np.fmax(np.fmin(np.expm1(-excess) / np.expm1(-gap), 1), 0)


def spread(cells: Cells, edges: Array) -> tuple[Atoms, Array]:
    """Atoms on the edges that dominate the pair, and the mass above the last edge, which counts as infinite loss."""
    all_masses, left = np.exp(cells.log_p), edges[..., :-1]
    raised = all_masses[..., 1:-1] * upper_share(merged(cells, edges).loss - left, edges[..., 1:] - left)
    masses = np.empty_like(edges)
    masses[..., 0], masses[..., 1:] = all_masses[..., 0], raised
    masses[..., :-1] += all_masses[..., 1:-1] - raised
    return Atoms(edges, np.log(masses)), all_masses[..., -1]


def log_sum(exponents: Array) -> Array:
    peak = exponents.max(axis=-1, keepdims=True)
    return np.asarray(np.log(np.exp(exponents - peak).sum(axis=-1)) + peak[..., 0])


def least_epsilon(loss: Array, p: Array, q_scaled: Array, delta: Array | float) -> float:
    """The least ε with P(S) ≤ e^ε·Q(S) + δ for every set S of the outcomes from some place up.

    Outcome i has masses p[i] and q_scaled[i]·e^(−loss[i]); `delta` may differ for each set.
    """
    surplus = p[::-1].cumsum()[::-1] - delta
    breached = surplus > 0
    stop = len(loss) - int(breached[::-1].argmax())
    if not breached[stop - 1]:
        return 0.0
    # ε is close below this loss. Measuring from it keeps the exponentials in range however large ε is.
    reference = loss[stop - 1]
    start = int(loss.searchsorted(reference - 100))
    q = (q_scaled[start:] * np.exp(reference - loss[start:]))[::-1].cumsum()[::-1]
    ratios = surplus[start:stop] / q[: stop - start]
    return max(0.0, float(reference + np.log(ratios.max(where=breached[start:stop], initial=0))))
