"""The proved ε after each stage of a composition."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from itertools import accumulate

from dpconf.accounting import gaussian
from dpconf.accounting.accountant import TOLERANCE, epsilon_bound
from dpconf.accounting.attained import is_exact
from dpconf.accounting.bound import Bound, Bracket, Method
from dpconf.accounting.methods import has_renyi_only_part, renyi_may_beat_pair
from dpconf.accounting.schedules import with_merged_stages
from dpconf.core.algebra import basic
from dpconf.core.algebra.concentrated import total_mu_squared
from dpconf.core.events import Event, composed, repeated, terms
from dpconf.support.numbers import float_up

#: The relative width that serves where only upper ends are shown.
_UPPER_TOLERANCE = 2e-3
#: Rényi DP is better, and quicker, at adding more stages than this that have no pair of their own.
_MOST_STAND_INS = 4


def _closed_forms(stages: Sequence[Event], delta: Fraction) -> tuple[list[float], bool]:
    """Upper ends by the Gaussian's closed form or by basic composition, and whether no other method could do better."""
    uppers = []
    total: basic.Guarantee | None = basic.Guarantee()
    mu_squared: Fraction | None = Fraction(0)
    for stage in stages:
        total = basic.add(total, basic.guarantee(stage))
        more = total_mu_squared(stage)
        mu_squared = None if mu_squared is None or more is None else mu_squared + more
        if mu_squared:
            uppers.append(gaussian.epsilon(math.sqrt(mu_squared), float(delta)).upper)
        elif total is not None and total.delta <= delta:
            uppers.append(float_up(total.epsilon))
        else:
            uppers.append(math.inf)
    return uppers, delta == 0 or mu_squared is not None


def _by_loss_distribution(stages: Sequence[Event], delta: Fraction, tolerance: float) -> tuple[list[Bracket], bool]:
    """After each stage, a bracket for the pairs that dominate it; and whether its lower end is attained too.

    From the first stage that has no pair, the brackets say nothing.
    """
    from dpconf.accounting import best_of
    from dpconf.accounting.pld import running, translate

    translator = translate.Translator(float(delta), tolerance, delta_bounds=best_of.delta_bounds)
    directions = cache(translator.directions)
    removing = []
    adding = []
    stand_ins = 0
    for stage in stages:
        stand_ins += has_renyi_only_part(stage)
        if stand_ins > _MOST_STAND_INS:
            break
        try:
            when_removed, when_added = directions(stage)
        except translate.NoPairError:
            break
        removing.append(when_removed)
        adding.append(when_added)
    brackets = running.running_brackets(removing, adding, float(delta), tolerance)
    brackets += [Bracket()] * (len(stages) - len(brackets))
    return brackets, not translator.is_one_sided and all(map(is_exact, stages))


def _numerical_uppers(stages: Sequence[Event], delta: Fraction) -> list[float]:
    """Upper ends by the loss distribution, or by Rényi DP where that is less."""
    from dpconf.accounting import renyi

    stages = [with_merged_stages(stage, _UPPER_TOLERANCE) for stage in stages]
    brackets, _ = _by_loss_distribution(stages, delta, _UPPER_TOLERANCE)
    uppers = [bracket.upper for bracket in brackets]
    if math.isinf(uppers[-1]) or any(map(renyi_may_beat_pair, stages)):
        return list(map(min, uppers, renyi.bound_after_each(stages, delta)))
    return uppers


def running_bounds(stages: Sequence[Event], delta: Fraction) -> list[Bound]:
    """What `epsilon_bound` gives after each stage, without its derivation where the stages can share the work."""
    brackets = [Bracket()] * len(stages)
    is_attained = False
    if delta and total_mu_squared(composed(stages)) is None:
        brackets, is_attained = _by_loss_distribution(stages, delta, TOLERANCE)
    bounds = []
    so_far = Counter[Event]()
    for stage, bracket in zip(stages, brackets, strict=True):
        so_far.update(terms(stage))
        if is_attained and bracket.within(TOLERANCE):
            bounds.append(Bound(bracket.lower, bracket.upper, delta, Method.LOSS_DISTRIBUTION))
        else:
            prefix = composed(repeated(part, count) for part, count in so_far.items())
            bounds.append(epsilon_bound(prefix, delta))
    return bounds


def running_epsilon(stages: Sequence[Event], delta: Fraction, final: float) -> list[float]:
    """Upper bounds on ε at this δ after each stage, given the upper bound `final` for them all."""
    uppers, are_best = _closed_forms(stages[:-1], delta)
    if not are_best:
        uppers = list(map(min, uppers, _numerical_uppers(stages[:-1], delta)))
    # A prefix reveals no more than the whole, so any later bound holds for it too.
    from_the_end = accumulate([final, *reversed(uppers)], min)
    return list(from_the_end)[::-1]
