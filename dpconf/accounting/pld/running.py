"""ε after every stage of a composition, reusing the spectrum of the stages before it."""

from collections import Counter
from functools import lru_cache
from itertools import accumulate
from operator import or_

import numpy as np

from dpconf.accounting.bound import Bracket
from dpconf.accounting.pld.compose import DOUBT, cumulants_of, finite_delta, one_direction, widen
from dpconf.accounting.pld.discretise import Tails
from dpconf.accounting.pld.layout import Layout, choose_layout
from dpconf.accounting.pld.pairs import Pair, Term
from dpconf.accounting.pld.stacks import stacks_of
from dpconf.accounting.pld.tilted import Composition

#: After this many layouts the remaining stages keep the valid, looser bounds that they have.
_MOST_ROUNDS = 24
#: How many frequencies may be kept for later reading, over all stages.
_MOST_KEPT = 1 << 19
_UPPER_ALONE = (0.03, 0.005)
#: A stage's ε is first sought above this share of the next stage's.
_NEAR = 0.85


def _merge(stages: list[list[Term]]) -> list[Term]:
    total: Counter[Pair] = Counter()
    for stage in stages:
        total.update(dict(stage))
    return list(total.items())


def _one_direction(
    stages: list[list[Term]], delta: float, tolerance: float, enough: list[float], *, with_lower: bool
) -> list[Bracket]:
    """Without the lower end, it only tries to get each upper end down to `enough`."""
    everything = _merge(stages)
    tails = Tails.allowed(everything, max(finite_delta(everything, delta), DOUBT * delta))
    stacks = {stage: stacks_of(list(stage), tails) for stage in set(map(tuple, stages))}
    found = [Bracket() if begun else Bracket(0, 0) for begun in accumulate(map(bool, stages), or_)]

    def is_open(stage: int) -> bool:
        return not found[stage].within(tolerance) and found[stage].upper > enough[stage]

    def sweep(layout: Layout, last: int, with_lower: bool) -> None:
        """A layout suits the stages near the last one, so reading stops at the first that it fails."""
        composition, revealing, states = Composition(layout, with_lower=with_lower), list[Term](), []
        factors = lru_cache(maxsize=1)(
            lambda stage: [one for stack in stacks[stage] for one in composition.factors(stack)]
        )
        for number, stage in enumerate(stages[: last + 1]):
            if len(stage) == 1:  # a long run is the same stage over and over
                for factor in factors(tuple(stage)):
                    composition.multiply(factor)
            else:
                for stack in stacks[tuple(stage)]:
                    composition.add(stack)
            revealing += [term for term in stage if term[0].p_only]
            if is_open(number) and (left := finite_delta(revealing, delta)) > DOUBT * delta:
                states.append((number, composition.copy(), left))
                del states[: -max(_MOST_KEPT // composition.width, 1)]
        later = Bracket()
        for number, state, left in reversed(states):
            # A prefix reveals no more than the whole, so a later upper end may already be enough.
            found[number] = found[number].meet(Bracket(0.0, later.upper))
            for floor in dict.fromkeys((_NEAR * later.lower, 0.0)):
                if is_open(number):
                    found[number] = found[number].meet(widen(state.read(left, floor).bracket))
            if is_open(number):
                return
            later = found[number]

    last = max(filter(is_open, range(len(stages))), default=-1)
    for _ in range(_MOST_ROUNDS):
        if last < 0:
            break
        terms = _merge(stages[: last + 1])
        cumulants = cumulants_of(stacks_of(terms, tails))
        for width in (*_UPPER_ALONE * (not with_lower), tolerance * 0.8):
            if is_open(last) and (layout := choose_layout(cumulants, delta, width)):
                sweep(layout, last, width < tolerance)
        if is_open(last):
            found[last] = found[last].meet(one_direction(terms, delta, tolerance, enough[last]))
        last = max(filter(is_open, range(last)), default=-1)
    return found


@np.errstate(all="ignore")
def running_brackets(
    stages: list[list[Term]], backwards: list[list[Term]], delta: float, tolerance: float
) -> list[Bracket]:
    if not any(stages):
        return [Bracket(0.0, 0.0)] * len(stages)
    found = _one_direction(stages, delta, tolerance, [0.0] * len(stages), with_lower=True)
    if backwards == stages:
        return found
    others = _one_direction(backwards, delta, tolerance, [bracket.upper for bracket in found], with_lower=False)
    return list(map(Bracket.worst, found, others))
