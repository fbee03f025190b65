"""Utility loss: each release's error as configured, and with its noise scaled to halve or double ε."""

import math
from contextlib import suppress
from fractions import Fraction
from functools import cache, partial
from typing import NamedTuple

from dpconf.accounting.accountant import estimated_bound, merged_bound
from dpconf.accounting.bound import Bound, Method
from dpconf.accounting.calibrate import least_noise
from dpconf.accounting.guess import extrapolated, slope_at
from dpconf.accounting.search import OutOfRangeError
from dpconf.audit.meaning import ILLUSTRATIVE
from dpconf.config.plan import Plan
from dpconf.core.events import Event
from dpconf.solve.goal import BudgetGoal
from dpconf.solve.rescale import rescaled
from dpconf.solve.sketch import sketched_event

#: The share of its ε that a scenario may leave unspent.
_SLACK = 5e-3
_AS_CONFIGURED = Fraction(1)


class Scenario(NamedTuple):
    #: The multiple of the plan's ε.
    multiple: Fraction
    epsilon: float
    #: None where scaling the noise cannot reach that ε.
    plan: Plan | None


def _reaching(plan: Plan, bound: Bound, multiple: Fraction) -> Plan | None:
    if not 0 < bound.upper < math.inf or not any(release.noise for release in plan.walk()):
        return None
    target = (bound.exact_upper or Fraction(bound.upper)) * multiple
    has_declared = any(leaf.is_declared for leaf in plan.leaves)
    if has_declared and not BudgetGoal(bound.delta, target).is_met(sketched_event(rescaled(plan, Fraction(10**7)))):
        return None
    plan_at = cache(partial(rescaled, plan))

    @cache
    def sketch_at(factor: Fraction) -> Event:
        return sketched_event(plan_at(factor))

    def event_at(factor: Fraction) -> Event:
        return plan_at(factor).event

    with suppress(OutOfRangeError):
        search = partial(least_noise, delta=bound.delta, tolerance=ILLUSTRATIVE)
        factor = extrapolated(sketch_at, _AS_CONFIGURED, bound.delta, float(multiple))
        if bound.found_by is Method.LOSS_DISTRIBUTION or sketch_at(_AS_CONFIGURED) != plan.event:
            # Estimates err by about the same share at any noise, so that one bound on the plan itself usually passes.
            sketched = estimated_bound(sketch_at(_AS_CONFIGURED), bound.delta, ILLUSTRATIVE).upper
            aim = Fraction(sketched * (1 - _SLACK / 2)) * multiple if 0 < sketched < math.inf else target
            factor = search(sketch_at, aim, start=factor, account=estimated_bound, slack=_SLACK / 4)
        slope = slope_at(sketch_at, factor, bound.delta)
        return plan_at(search(event_at, target, start=factor, account=merged_bound, slack=_SLACK, slope=slope))
    return None


def scenarios(plan: Plan, bound: Bound) -> list[Scenario]:
    """The plan at ε/2, ε and 2ε, where ε is the proved loss."""
    return [
        Scenario(multiple, bound.upper * multiple, plan if multiple == 1 else _reaching(plan, bound, multiple))
        for multiple in (Fraction(1, 2), Fraction(1), Fraction(2))
    ]
