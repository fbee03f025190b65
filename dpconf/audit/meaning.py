"""The guarantee in other terms: ε at other δ, ρ and μ, and where the budget goes."""

import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from dpconf.accounting.accountant import merged_bound
from dpconf.accounting.bound import Bound
from dpconf.accounting.calibrate import ROUGH
from dpconf.accounting.estimate import loss_variance
from dpconf.accounting.loss_limit import DELTA_FOR_COMPARISON, RhoLimit
from dpconf.accounting.schedules import with_merged_stages
from dpconf.config.kinds.parallel import ParallelKind
from dpconf.config.plan import Plan, Release
from dpconf.core.algebra import basic
from dpconf.core.algebra.concentrated import approximate_zcdp, total_mu_squared, zcdp
from dpconf.core.events import Event, composed
from dpconf.solve.rescale import in_family, rescaled_release, swappable

FALSE_POSITIVE_RATES = (0.001, 0.01, 0.1)
_DELTAS = [Fraction(1, 10**power) for power in (3, 6, 9, 12)]
#: These figures only illustrate, so a numerical bracket may be wider than the verdict's.
ILLUSTRATIVE = 4e-3


class Meaning(NamedTuple):
    #: δ and the proved ε there, from the largest δ down.
    epsilons: list[tuple[Fraction, float]]
    rho: Fraction | None
    mu: float | None


def explain(plan: Plan, bound: Bound) -> Meaning:
    pure = basic.guarantee(plan.event)
    deltas = {*_DELTAS, *([Fraction(0)] if pure and not pure.delta else [])} - {bound.delta}
    epsilons = {delta: merged_bound(plan.event, delta, ILLUSTRATIVE).upper for delta in deltas} | {
        bound.delta: bound.upper
    }
    mu_squared = total_mu_squared(plan.event)
    return Meaning(
        sorted(epsilons.items(), reverse=True), zcdp(plan.event), math.sqrt(mu_squared) if mu_squared else None
    )


def budget_split(plan: Plan) -> list[tuple[Release, float]]:
    """Each release's rough share of the loss, the largest first: of ε if the ε add, and of the variance if not."""
    releases = plan.without_check.releases
    while len(releases) == 1 and releases[0].children and not isinstance(releases[0].kind, ParallelKind):
        if plan.file_check and releases[0].event != composed(child.event for child in releases[0].children):
            break  # the group changes what its releases cost beside the check
        releases = releases[0].children
    releases += (plan.file_check,) if plan.file_check else ()
    pure = [basic.guarantee(release.event) for release in releases]
    limit = plan.header.privacy.limit
    if isinstance(limit, RhoLimit):
        costs = [float(approximate_zcdp(release.event) or 0) for release in releases]
    elif all(pure) and (not limit.delta or len(releases) < 10):
        costs = [float(found.epsilon) for found in pure if found]
    else:
        costs = [loss_variance(release.event) for release in releases]
    total = sum(costs) or 1
    shares = [(release, cost / total) for release, cost in zip(releases, costs, strict=True)]
    return sorted(shares, key=lambda share: -share[1])


class ErrorCurves(NamedTuple):
    release: Release
    #: A title for each family of noise, with points (ε of the release alone, RMSE).
    curves: dict[str, list[tuple[float, float]]]
    configured: tuple[float, float]


def error_curves(plan: Plan) -> ErrorCurves | None:
    """Error against ε for the costliest release that could use either family of noise, or else any that has noise."""
    delta = plan.header.privacy.limit.delta_for_epsilon
    noisy = [leaf for leaf in plan.without_check.leaves if leaf.headline]
    if not noisy:
        return None
    release = max(
        noisy, key=lambda leaf: (any(swappable(leaf, pure=p) for p in (True, False)), loss_variance(leaf.event))
    )

    @cache
    def epsilon_of(event: Event, at: Fraction) -> float:
        return merged_bound(with_merged_stages(event, ROUGH), at, ILLUSTRATIVE).upper

    def point(variant: Release, at: Fraction) -> tuple[float, float]:
        assert variant.headline is not None
        return epsilon_of(variant.event, at), variant.headline.rmse

    curves = {}
    for variant in dict.fromkeys(in_family(release, pure=pure) for pure in (True, False)):
        assert variant.mechanism is not None
        at = delta if delta or variant.mechanism.pure else DELTA_FOR_COMPARISON
        title = variant.mechanism.title + ("" if at == delta else " (needs δ; at 1e-9)")
        curves[title] = [point(rescaled_release(variant, Fraction(2) ** power), at) for power in range(3, -3, -1)]
    return ErrorCurves(release, curves, point(release, delta))
