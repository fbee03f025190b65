"""The least pair that dominates several: its curve δ(ε) is the pointwise maximum of theirs."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from dpconf.accounting.pld.pairs import Array, Cells, Pair, enclose, framed, from_masses, log_difference


def _log_tails(masses: Array, beyond: Array) -> Array:
    """For each row, the log mass up to each edge, with what lies beyond the first cell."""
    return np.logaddexp(np.logaddexp.accumulate(masses, axis=1)[:, :-1], np.log(beyond)[:, None])


@dataclass(frozen=True)
class EnvelopePair(Pair):
    """At each ε the envelope touches one branch's curve, so there both have the same masses above that loss."""

    branches: tuple[Pair, ...]

    @property
    def p_only(self) -> float:
        return max(branch.p_only for branch in self.branches)

    @property
    def q_only(self) -> float:
        return max(branch.q_only for branch in self.branches)

    def landmarks(self, tail: float) -> Array:
        losses = np.unique(np.concatenate([branch.landmarks(tail) for branch in self.branches]))
        return np.append(losses[: -1 : len(losses) // 400 + 1], losses[-1])

    def cells(self, edges: Array) -> Cells:
        log_p, log_q, loss = np.array([branch.cells(edges) for branch in self.branches]).transpose(1, 0, 2)
        p_only, q_only = np.array([(branch.p_only, branch.q_only) for branch in self.branches]).T
        none, positive = np.zeros(len(self.branches)), edges >= 0
        # Each edge is judged from its nearer tail, where the masses are small and keep their digits.
        p = np.where(positive, _log_tails(log_p[:, ::-1], p_only)[:, ::-1], _log_tails(log_p, none))
        q = np.where(positive, _log_tails(log_q[:, ::-1], none)[:, ::-1], _log_tails(log_q, q_only))
        best = np.argmax(np.where(positive, log_difference(p, edges + q), log_difference(edges + q, p)), axis=0)
        middle = int(np.count_nonzero(~positive))

        def between(tails: Array, lowest: float, highest: float) -> Array:
            ends = np.concatenate((np.log([lowest]), tails[best, np.arange(len(edges))], np.log([highest])))
            masses = np.where(
                np.arange(len(edges) + 1) < middle,
                log_difference(ends[1:], ends[:-1]),
                log_difference(ends[:-1], ends[1:]),
            )
            masses[middle] = np.log1p(-min(math.exp(ends[middle]) + math.exp(ends[middle + 1]), 1))
            return masses

        cells = from_masses(between(p, 0.0, self.p_only), between(q, self.q_only, 0.0))
        # Where one branch is worst at both ends of a cell, its own figures are the more accurate.
        ends = np.concatenate(([best[0] if q_only[best[0]] == self.q_only else -1], best))
        same = np.flatnonzero(ends == np.append(best, best[-1] if p_only[best[-1]] == self.p_only else -1))
        for column, own in zip(cells, (log_p, log_q, loss), strict=True):
            column[same] = own[ends[same], same]
        return cells


@dataclass(frozen=True)
class BoundedRangePair(Pair):
    """The envelope of all pairs whose losses span at most ε: a density ∝ e^(L/2) on [−ε, ε]."""

    epsilon: float

    @property
    def family(self) -> Hashable:
        return BoundedRangePair

    def landmarks(self, tail: float) -> Array:
        return enclose(self.epsilon * np.sin(np.linspace(-math.pi / 2, math.pi / 2, 65)))

    def cells(self, edges: Array) -> Cells:
        ends = framed(edges.clip(-self.epsilon, self.epsilon), -self.epsilon, self.epsilon)
        left, right = ends[..., :-1], ends[..., 1:]
        log_width = np.log(np.expm1((left - right) / 2) / np.expm1(-self.epsilon))
        return Cells(log_width + (right - self.epsilon) / 2, log_width - (left + self.epsilon) / 2, (left + right) / 2)
