"""The noise trajectory: noise and cumulative ε, release by release and along each long release."""

from typing import NamedTuple

from dpconf.accounting.accountant import worst_case_bound
from dpconf.accounting.bound import Bound
from dpconf.accounting.events import repeated
from dpconf.accounting.running import running_epsilon
from dpconf.plan.kind import Stage
from dpconf.plan.model import Plan, Release

_MOST_ROWS_A_RELEASE = 12
_ROWS = 120


class Point(NamedTuple):
    stage: Stage
    #: The proved ε of everything up to here, at the claimed δ.
    epsilon: float


def trace(plan: Plan, bound: Bound) -> list[Point]:
    most = max(1, min(_MOST_ROWS_A_RELEASE, _ROWS // len(plan.leaves)))
    stages = [stage for release in plan.releases for stage in release.stages(most)]
    if all(stage.day for stage in stages):
        stages.sort(key=lambda stage: stage.day or 0)
    return list(map(Point, stages, running_epsilon([stage.event for stage in stages], bound.delta, bound.upper)))


class Period(NamedTuple):
    """A recurring release on its own, at the claimed δ: in one period, and over its whole life."""

    release: Release
    name: str
    once: float
    lifetime: float
    #: Whether it is a stream, or lies in one.
    endless: bool


def periods(plan: Plan) -> list[Period]:
    delta, found = plan.header.privacy.delta, []
    for placed in plan.placements():
        release = placed.release
        if period := release.kind.per_period(release):
            # A stream or a best-of group around it runs it more often than the repeats say.
            lives = {repeated(release.once, placed.runs), placed.event}
            lifetime = max(worst_case_bound(life, delta).upper for life in lives)
            endless = any(each.kind.is_endless for each in (release, *placed.groups))
            found.append(Period(release, period[0], worst_case_bound(period[1], delta).upper, lifetime, endless))
    return found
