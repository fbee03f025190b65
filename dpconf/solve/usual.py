"""What the usual practice would give: an even split of the budget, basic composition and the textbook formula."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

from dpconf.accounting.accountant import merged_bound
from dpconf.accounting.loss_limit import EpsilonLimit
from dpconf.config.channel import Channel, Noise
from dpconf.config.kinds.parallel import ParallelKind
from dpconf.config.plan import Plan, Release
from dpconf.core.events import composed
from dpconf.solve.allocate import weighted_error
from dpconf.solve.costs import channel_event
from dpconf.solve.mechanisms import candidate
from dpconf.solve.rescale import with_least_threshold
from dpconf.solve.textbook import textbook_noise
from dpconf.support.numbers import POSITIVE

#: With less of ε than this, what the other releases leave is mostly rounding.
_LEAST_SHARE = 0.001


@dataclass(frozen=True)
class Gain:
    #: "Laplace" or "Gaussian".
    noise: str
    #: The solved plan's weighted RMSE over the usual practice's.
    ratio: float


def _draws(release: Release) -> int:
    """The noisy answers that one unit meets. The usual practice does know about parallel composition."""
    by_child = sorted(map(_draws, release.children), reverse=True)
    if isinstance(release.kind, ParallelKind):
        # A unit that is replaced may leave one branch and enter another.
        by_child = by_child[: release.kind.facts.neighbors.contributors]
    return release.runs_of_a_unit * (len(release.noise) + sum(by_child))


def _is_comparable(release: Release) -> bool:
    """Whether everything in it was solved, and has a textbook formula."""
    return all(
        inner.kind.has_simple_cost
        and (inner.children or inner.noise)
        and all(noise.amount is None for noise in inner.noise.values())
        for inner in release.walk()
    )


def gains(open_plan: Plan, solved: Plan) -> list[Gain]:
    """For the releases that a textbook covers, with the ε that the others leave. The usual practice checks no file."""
    open_plan = open_plan.without_check
    solved = solved.without_check
    claim = solved.header.privacy.limit
    if not isinstance(claim, EpsilonLimit):  # the usual practice in ρ wastes nothing on composition
        return []
    comparable = [_is_comparable(release) for release in open_plan.releases]
    ours = tuple(release for release, keep in zip(solved.releases, comparable, strict=True) if keep)
    others = composed(release.event for release, keep in zip(solved.releases, comparable, strict=True) if not keep)
    left = float(claim.value) - merged_bound(others, claim.delta).upper
    if not ours or left <= _LEAST_SHARE * claim.value:
        return []
    draws = sum(map(_draws, ours))
    epsilon = left / draws
    delta = max(float(claim.delta / draws), 1e-307)

    def error(change: Callable[[Release, Channel, Noise], Noise]) -> float:
        """What solving minimises. It trades noise against the height of a threshold, so both count on both sides."""
        return weighted_error(replace(solved, releases=ours).with_noise(change))

    def textbook(pure: bool) -> Callable[[Release, Channel, Noise], Noise]:
        def change(release: Release, channel: Channel, noise: Noise) -> Noise:
            mechanism = candidate(channel, pure)
            at_unit_noise = channel_event(release.kind, channel, Noise(mechanism, Fraction(1)))
            amount = textbook_noise(at_unit_noise, epsilon, delta)
            if not amount:
                return noise
            usual = Noise(mechanism, min(Fraction(amount), POSITIVE.largest))
            if channel.needs_threshold:
                return with_least_threshold(release.kind, channel, usual, Fraction(delta))
            return usual

        return change

    own = error(lambda _, __, noise: noise)
    families = {"Gaussian": False, "Laplace": True} if claim.delta else {"Laplace": True}
    return [Gain(name, math.sqrt(own / usual)) for name, pure in families.items() if (usual := error(textbook(pure)))]
