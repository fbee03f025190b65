"""A mixture of shifted Gaussians, for a unit with several examples (theorem `gaussian-mixture`)."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from dpconf.accounting.pld.pairs import Cells, Pair, from_masses, log_symmetric_masses
from dpconf.core.events import GaussianMixture
from dpconf.support.arrays import Floats

#: The most counts of examples that are listed one by one.
MOST_COMPONENTS = 10_000
#: The most numbers that are worked on at once.
_MOST_VALUES = 1 << 20
#: The log of a mass that is next to underflow, and far below every δ that is composed.
_LOG_VANISHING = -700
#: The log of a share that rounding hides, even if every component adds as much.
_LOG_UNSEEN = -50
#: This many deviations out, a normal tail has underflowed.
_FARTHEST_NOISE = 40
#: The table that Newton's method starts from has at most this many outputs.
_LONGEST_TABLE = 20_000
#: That method stops at this error in the loss, relative and absolute: far below the bracket's allowance for rounding.
_RELATIVE_ERROR = 1e-9
_ABSOLUTE_ERROR = 1e-14
_MOST_NEWTON_STEPS = 30
#: Up to this μ, one number of landmarks suits every `OpposedPair`, so that they can be stacked.
_STACKABLE_MU = 6
#: Above this y, asinh(e^y) is y + ln 2 to every digit.
_LARGE_EXPONENT = 30


def log_count_law(event: GaussianMixture) -> tuple[Floats, Floats]:
    """How many of the unit's examples a batch may hold, with the log probabilities of those counts.

    The law is binomial, or hypergeometric for a fixed batch size. One that is not whole is rounded up, which can only
    raise the count. The list stops after `MOST_COMPONENTS` + 1 counts, and callers check that the rest cannot matter.
    """
    size = event.examples
    rate = float(event.rate)
    if rate == 1:
        return np.array([float(size)]), np.zeros(1)
    if event.population is None:
        counts = np.arange(min(size, MOST_COMPONENTS) + 1.0)
        odds = np.full(len(counts) - 1, rate / (1 - rate))
    else:
        batch = math.ceil(event.rate * event.population)
        others_left_out = event.population - size - batch  # when the batch holds none of the unit's
        least = max(0, -others_left_out)
        counts = np.arange(least, min(size, batch, least + MOST_COMPONENTS) + 1.0)
        odds = (batch - counts[:-1]) / (others_left_out + counts[1:])
    ratios = (size - counts[:-1]) / counts[1:] * odds  # of each count's chance to the last one's
    log_weights = np.concatenate(([0.0], np.cumsum(np.log(ratios))))
    return counts, log_weights - np.logaddexp.reduce(log_weights)


def _first_that_shows(means: Floats, log_weights: Floats) -> int:
    """The components before this one are lost in rounding beside the likeliest, at every output that has any mass.

    A lower mean gains most at the lowest output.
    """
    mode = int(log_weights.argmax())
    lowest = -means[-1] - _FARTHEST_NOISE
    log_densities = log_weights - (lowest - means) ** 2 / 2
    return int(np.argmax(log_densities > log_densities[mode] + _LOG_UNSEEN))


def _in_blocks(function: Callable[[Floats], Floats], points: Floats, width: int) -> Floats:
    """A function that takes `width` numbers for each point, a few points at a time."""
    blocks = np.array_split(points, len(points) * width // _MOST_VALUES + 1)
    return np.concatenate([function(block) for block in blocks], -1)


@dataclass(frozen=True)
class OpposedPair(Pair):
    """The `MixturePair` of one replaced example, in closed form. With chance q < 1, P moves by μ and Q by −μ."""

    mu: float
    rate: float

    @property
    def family(self) -> Hashable:
        return OpposedPair if self.mu <= _STACKABLE_MU else None

    @property
    def _log_odds(self) -> Floats:
        """ln k. An output x has the loss ln((k + e^(μ·x))/(k + e^(−μ·x)))."""
        return np.asarray(np.log1p(-self.rate) - np.log(self.rate) + self.mu**2 / 2)

    def landmarks(self, tail: float) -> Floats:
        reach = self.mu - float(ndtri(tail))
        count = min(56 + math.ceil(8 * max(float(np.max(self.mu)), _STACKABLE_MU)), 800)
        moves = self.mu * reach * np.linspace(-1, 1, count)
        return np.asarray(np.logaddexp(0, moves - self._log_odds) - np.logaddexp(0, -moves - self._log_odds))

    def cells(self, edges: Floats) -> Cells:
        # The loss L is reached at μ·x = L/2 + asinh(k·sinh(L/2)).
        size = np.abs(edges)
        log_argument = self._log_odds + size / 2 + np.log(-np.expm1(-size) / 2)
        is_large = log_argument > _LARGE_EXPONENT
        arcsinh = np.where(is_large, log_argument + math.log(2), np.arcsinh(np.exp(log_argument)))
        outputs = np.copysign(size / 2 + arcsinh, edges) / self.mu
        raised, still, lowered = log_symmetric_masses(np.array((outputs - self.mu, outputs, outputs + self.mu)))
        log_rate = np.log(self.rate)
        not_drawn = np.log1p(-self.rate) + still
        return from_masses(np.logaddexp(not_drawn, log_rate + raised), np.logaddexp(not_drawn, log_rate + lowered))


class MixturePair(Pair):
    """Σ wⱼ·N(j·μ, 1) against N(0, 1), or against Σ wⱼ·N(−j·μ, 1) if the unit is replaced.

    The loss rises with the output, so a cell is an interval of outputs. The highest counts, of total chance `cut`, are
    taken to give the unit away, which can only raise δ.
    """

    def __init__(self, means: Floats, log_weights: Floats, cut: float, replaced: bool) -> None:
        self._means = means
        self._log_weights = log_weights
        self._cut = cut
        self._replaced = replaced
        reach = means[-1] + _FARTHEST_NOISE
        length = int(min(32 * reach * max(1, means[-1] / len(means)), _LONGEST_TABLE))
        self._table_outputs = np.linspace(-reach, reach, length)
        self._table_losses = self._rising_losses(self._table_outputs)

    @classmethod
    def of(cls, event: GaussianMixture, tail: float) -> "MixturePair | None":
        """The event's pair, with a `cut` of at most `tail`. None if a batch can hold too many examples to list."""
        counts, log_weights = log_count_law(event)
        if len(counts) > MOST_COMPONENTS and log_weights[-1] > _LOG_VANISHING:
            return None
        at_least = np.append(np.cumsum(np.exp(log_weights)[::-1])[::-1], 0.0)
        kept = max(int(np.count_nonzero(at_least > tail)), min(2, len(counts)))
        means = counts[:kept] * math.sqrt(event.mu_squared)
        first = _first_that_shows(means, log_weights[:kept])
        return cls(means[first:], log_weights[first:kept], float(at_least[kept]), event.replaced)

    @property
    def p_only(self) -> float:
        return self._cut

    @property
    def q_only(self) -> float:
        return self._cut if self._replaced else 0.0

    def landmarks(self, tail: float) -> Floats:
        reach = -float(ndtri(tail))
        highest_mean = self._means[-1]
        lowest_mean = -highest_mean if self._replaced else 0.0
        count = min(96 + math.ceil(8 * highest_mean), 800)
        return self._rising_losses(np.linspace(lowest_mean - reach, highest_mean + reach, count))

    def cells(self, edges: Floats) -> Cells:
        outputs = self._outputs_at(edges)
        log_q = self._log_masses(outputs, -1) if self._replaced else log_symmetric_masses(outputs)
        return from_masses(self._log_masses(outputs, +1), log_q)

    def _log_masses(self, outputs: Floats, sign: int) -> Floats:
        """The log masses between ascending outputs, of the mixture whose shifts have this sign."""
        total = np.full(len(outputs) + 1, -np.inf)
        for mean, log_weight in zip(self._means, self._log_weights, strict=True):
            total = np.logaddexp(total, log_weight + log_symmetric_masses(outputs - sign * mean))
        return total

    def _against_normal(self, outputs: Floats) -> Floats:
        """The log of P's density over N(0, 1)'s, and its derivative."""
        exponents = np.outer(self._means, outputs) + (self._log_weights - self._means**2 / 2)[:, None]
        peak = exponents.max(axis=0)
        shares = np.exp(np.maximum(exponents - peak, _LOG_VANISHING))
        total = shares.sum(axis=0)
        return np.array([peak + np.log(total), self._means @ shares / total])

    def _loss_and_slope(self, outputs: Floats) -> tuple[Floats, Floats]:
        """The loss at each output, and its derivative."""
        loss, slope = _in_blocks(self._against_normal, outputs, len(self._means))
        if not self._replaced:
            return loss, slope
        # Q is P's mirror image.
        mirror_loss, mirror_slope = _in_blocks(self._against_normal, -outputs, len(self._means))
        return loss - mirror_loss, slope + mirror_slope

    def _rising_losses(self, outputs: Floats) -> Floats:
        """The losses at ascending outputs, kept in order against rounding."""
        loss, _ = self._loss_and_slope(outputs)
        return np.maximum.accumulate(loss)

    def _outputs_at(self, losses: Floats) -> Floats:
        """The outputs with these ascending losses, by Newton's method inside the table's brackets; ±∞ beyond it."""
        table_losses = self._table_losses
        place = np.clip(np.searchsorted(table_losses, losses), 1, len(table_losses) - 1)
        low = self._table_outputs[place - 1]
        high = self._table_outputs[place]
        outputs = np.interp(losses, table_losses, self._table_outputs)
        for _ in range(_MOST_NEWTON_STEPS):
            loss, slope = self._loss_and_slope(outputs)
            stepped = np.clip(outputs - np.nan_to_num((loss - losses) / slope), low, high)
            change_in_loss = np.abs(stepped - outputs) * slope
            outputs = stepped
            if not (change_in_loss > _RELATIVE_ERROR * np.abs(losses) + _ABSOLUTE_ERROR).any():
                break
        outputs = np.where(losses > table_losses[-1], np.inf, outputs)
        outputs = np.where(losses < table_losses[0], -np.inf, outputs)
        return np.maximum.accumulate(outputs)
