"""Whether a quantile is better off with another mechanism than the exponential one that it was first solved with.

Each alternative is given the noise at which it is just worth having. It is taken if the plan then spends no more.
"""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

from dpconf.config.channel import Channel, Noise
from dpconf.config.kind import Kind
from dpconf.config.plan import Plan, Release
from dpconf.core.algebra import basic
from dpconf.core.noise import DISCRETE_LAPLACE, PERMUTE_AND_FLIP
from dpconf.core.noise.base import Mechanism
from dpconf.solve.costs import channel_error, channel_event
from dpconf.solve.goal import Goal
from dpconf.solve.plan_search import RANKING, Candidate, PlanSearch
from dpconf.solve.sketch import sketched_event
from dpconf.support.errors import UnsolvableError
from dpconf.support.numbers import round_near

#: In the order that they are tried, each with the stated RMSE at which it is as good as the exponential mechanism, as
#: a share of that one's. Picks beat their stated error where values tie: permute-and-flip the most, a tree not at all.
_BREAK_EVEN: dict[Mechanism, float] = {DISCRETE_LAPLACE: 0.95, PERMUTE_AND_FLIP: 1.01}

#: By the kind of a release, and the name of its channel.
_Rivals = dict[tuple[Kind[Any], str], Noise]


def _rival(kind: Kind[Any], channel: Channel, noise: Noise, mechanism: Mechanism) -> Noise | None:
    """The noise at which the mechanism breaks even, unless even its pure ε is then higher."""
    rival = replace(noise, chosen=mechanism)
    rmse_ratio = math.sqrt(channel_error(kind, channel, rival) / channel_error(kind, channel, noise))
    rival = replace(rival, amount=round_near(noise.value * Fraction(_BREAK_EVEN[mechanism] / rmse_ratio)))
    own, its = (basic.guarantee(channel_event(kind, channel, one)) for one in (noise, rival))
    return rival if own and its and its.epsilon < own.epsilon else None


def _rivals(open_plan: Plan, solved: Plan, mechanism: Mechanism) -> _Rivals:
    found = {}
    for before, after in zip(open_plan.walk(), solved.walk(), strict=True):
        for channel in before.kind.channels:
            is_open = mechanism in channel.alternatives and before.noise[channel.name].chosen is None
            if is_open and (rival := _rival(before.kind, channel, after.noise[channel.name], mechanism)):
                found[before.kind, channel.name] = rival
    return found


def _spends_no_more(solved: Plan, rivals: _Rivals, goal: Goal | None) -> bool:
    trial = solved.with_noise(lambda release, channel, noise: rivals.get((release.kind, channel.name), noise))
    limit = solved.header.privacy.limit
    if limit.estimated(sketched_event(trial), RANKING) > limit.estimated(sketched_event(solved), RANKING):
        return False
    # A ledger's room may be counted in another way than the plan's own limit.
    return goal is None or goal.claim is not None or goal.is_met(trial.event)


def _with_mechanisms_of(open_plan: Plan, rivals: _Rivals) -> Plan:
    def choose(release: Release, channel: Channel, noise: Noise) -> Noise:
        rival = rivals.get((release.kind, channel.name))
        return replace(noise, chosen=rival.chosen) if rival else noise

    return open_plan.with_noise(choose)


def _stand_in(release: Release, channel: Channel, noise: Noise) -> Noise:
    """Which mechanism has the lower pure ε does not depend on the amount of noise."""
    return Noise(channel.mechanisms[0], Fraction(1))


def _feasible(open_plan: Plan, goal: Goal | None, earlier: Candidate | None = None) -> Candidate | None:
    """The best candidate, unless accuracy targets or fixed noise leave no room. A heavy plan is searched only once."""
    search = PlanSearch(open_plan, goal)
    try:
        best = search.with_own_mechanisms(earlier) if earlier and earlier.is_heavy else search.winner()
    except UnsolvableError:
        return None
    needed, _ = best.score
    return None if math.isinf(needed) or (goal and needed) else best


def best_with_alternatives(open_plan: Plan, goal: Goal | None) -> tuple[Plan, Candidate]:
    """The plan with each alternative chosen wherever it pays, and its best candidate."""
    trees = _rivals(open_plan, open_plan.with_noise(_stand_in), DISCRETE_LAPLACE)
    best = _feasible(open_plan, goal) if trees else None
    if best is None:  # a tree may meet an accuracy target that picks cannot
        open_plan = _with_mechanisms_of(open_plan, trees)
        best = PlanSearch(open_plan, goal).winner()
    for mechanism in _BREAK_EVEN:
        assert best.solved is not None
        rivals = _rivals(open_plan, best.solved, mechanism)
        if rivals and _spends_no_more(best.solved, rivals, goal):
            changed = _with_mechanisms_of(open_plan, rivals)
            if better := _feasible(changed, goal, best):
                open_plan, best = changed, better
    return open_plan, best
