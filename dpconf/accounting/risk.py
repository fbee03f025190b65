"""Upper bounds on what the best membership attack can do against an event.

After Kulynych et al. 2024, Attack-Aware Noise Calibration for Differential Privacy, Propositions 2.1 and 2.2.
Each δ is rounded up. The rates that follow from them are rounded to the nearest float.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dpconf.accounting import best_of, renyi
from dpconf.accounting.pld.translate import NoPairError
from dpconf.accounting.profile import LARGEST_EPSILON, profile_of
from dpconf.accounting.schedules import with_merged_stages
from dpconf.core.algebra import basic
from dpconf.core.events import Event
from dpconf.support.arrays import Floats

#: The curve is followed down to about this δ, which is far below any false-positive rate of interest.
_FLOOR = 1e-9
#: How many ε are read. It affects tightness alone.
_EPSILON_COUNT = 1000
#: So does the tolerance at which the stages of a noise schedule are merged.
_MERGING_TOLERANCE = 4e-3


@dataclass(frozen=True)
class Curve:
    """Proved (ε, δ) pairs, starting at ε = 0. Each holds both ways round, and limits every attack by itself."""

    epsilons: Floats
    deltas: Floats

    @property
    def advantage(self) -> float:
        """The most by which any attack's true-positive rate exceeds its false-positive rate."""
        growth = np.exp(self.epsilons)
        return float(((growth - 1 + 2 * self.deltas) / (growth + 1)).min())

    def true_positive_rate(self, false_positive_rate: float) -> float:
        """At least the rate of any attack with this false-positive rate: DP for its guess, and for the opposite one."""
        growth = np.exp(self.epsilons)
        direct = growth * false_positive_rate + self.deltas
        mirrored = 1 - (1 - self.deltas - false_positive_rate) / growth
        return float(min(direct.min(), mirrored.min(), 1.0))


def _epsilons(top: float, pure: basic.Guarantee | None) -> Floats:
    """Where to read a curve: from 0 to `top`, most densely near 0, and at the pure ε. It only steers."""
    epsilons = min(top, LARGEST_EPSILON) * np.linspace(0, 1, _EPSILON_COUNT) ** 1.5
    if pure is None or pure.epsilon >= LARGEST_EPSILON:
        return epsilons
    return np.sort(np.append(epsilons, float(pure.epsilon)))


def _by_profile(event: Event, pure: basic.Guarantee | None) -> Curve:
    """Raises `NoPairError`."""
    profile = profile_of(event, _FLOOR, best_of.delta_bounds)
    epsilons = _epsilons(profile.reach, pure)
    return Curve(epsilons, profile.deltas(epsilons))


def _by_renyi(event: Event, pure: basic.Guarantee | None) -> Curve:
    top = renyi.least_bound(event, basic.failure(event) + Fraction(_FLOOR)).epsilon
    epsilons = _epsilons(top, pure)
    return Curve(epsilons, renyi.delta_bounds(event, epsilons))


@np.errstate(all="ignore")  # empty cells have log mass −∞ by design
def privacy_curve(event: Event) -> Curve:
    """Guarantees that the event satisfies, over the whole range of ε. A δ that is not a number becomes 1."""
    event = with_merged_stages(event, _MERGING_TOLERANCE)
    pure = basic.guarantee(event)
    try:
        curve = _by_profile(event, pure)
    except NoPairError:
        curve = _by_renyi(event, pure)
    deltas = curve.deltas
    if pure is not None:
        deltas = np.where(curve.epsilons >= float(pure.epsilon), np.minimum(deltas, float(pure.delta)), deltas)
    return Curve(curve.epsilons, np.fmin(deltas, 1.0))
