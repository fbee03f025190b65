"""ε after every stage of a composition, reusing the work on the stages before it.

Each bracket comes from `tilted`, `graded` or `compose`, for the stages up to that one, or from this: a prefix of a
composition is a post-processing of the whole, so a later upper end holds for it too. The rest chooses what to compute.
"""

import math
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from dpconf.accounting.bound import Bracket
from dpconf.accounting.pld.compose import (
    DOUBT,
    cumulants_of,
    finite_delta,
    first_points,
    is_settled,
    one_direction,
    suits_graded_grids,
    widen,
)
from dpconf.accounting.pld.discretise import Tails
from dpconf.accounting.pld.graded import FiniteLaw, GradedComposer, lower_end, upper_end
from dpconf.accounting.pld.layout import Layout, choose_layout
from dpconf.accounting.pld.pairs import Pair, Term
from dpconf.accounting.pld.sketch import sketch
from dpconf.accounting.pld.stacks import stacks_of
from dpconf.accounting.pld.tilted import Factor, TiltedComposition

#: After this many layouts the remaining stages keep the valid, looser bounds that they have.
_MOST_ROUNDS = 24
#: How many frequencies may be kept for later reading, over all stages.
_MOST_KEPT = 1 << 19
#: The tolerances at which an upper end alone is tried.
_ROUGH_TOLERANCES = (0.03, 0.005)
#: A layout aims for this share of the tolerance, so that it also suits the stages before the one it is chosen for.
_TOLERANCE_SHARE = 0.8
#: A stage's ε is first sought above this share of the next stage's.
_NEAR = 0.85
#: Joining more stages than this on graded grids takes more points, since each product adds to the error.
_FEW_PRODUCTS = 10
#: The multiples of their first points at which graded grids are tried for all stages at once.
_FINENESSES = (1, 3)


class _Prefix(NamedTuple):
    """The composition of the stages up to number `last`, and the δ that is left for its finite losses."""

    last: int
    composition: TiltedComposition
    delta: float


def _merge(stages: list[list[Term]]) -> list[Term]:
    """The terms of all the stages together. No stage lists a pair twice."""
    total: Counter[Pair] = Counter()
    for stage in stages:
        total.update(dict(stage))
    return list(total.items())


def _deltas_left(stages: list[list[Term]], delta: float) -> Iterator[float]:
    """After each stage, what is left of δ for the finite losses; 0 where that is in doubt."""
    revealing = Counter[Pair]()
    for stage in stages:
        revealing.update({pair: count for pair, count in stage if pair.p_only})
        delta_left = finite_delta(list(revealing.items()), delta)
        yield delta_left if delta_left > DOUBT * delta else 0.0


class _RunningBrackets:
    """One direction's bracket after each stage. A stage is open until that is narrow, or is down to `enough`."""

    def __init__(self, stages: list[list[Term]], delta: float, tolerance: float, enough: list[float]) -> None:
        self._stages = stages
        self._delta = delta
        self._tolerance = tolerance
        self._enough = enough
        everything = _merge(stages)
        self._tails = Tails.allowed(everything, max(finite_delta(everything, delta), DOUBT * delta))
        whole = dict(everything)
        self._stacks = {stage: stacks_of(list(stage), self._tails, whole) for stage in set(map(tuple, stages))}
        self._deltas_left = list(_deltas_left(stages, delta))
        empty = next(number for number, stage in enumerate(stages) if stage)
        #: The stages whose bracket is wide only by its allowance for rounding.
        self._resolved: set[int] = set()
        self._found = [Bracket(0, 0)] * empty + [Bracket()] * (len(stages) - empty)

    def refined(self, *, rough_first: bool) -> list[Bracket]:
        """The brackets, from the last stage backwards. With `rough_first`, upper ends alone are tried first."""
        last = self._last_open(before=len(self._stages))
        for fineness in _FINENESSES:
            terms = _merge(self._stages[: last + 1])
            if not (terms and suits_graded_grids(terms, self._tails, self._delta, self._tolerance)):
                break
            self._by_graded_grids(last, fineness * first_points(self._tolerance))
            last = self._last_open(before=last + 1)
        for _ in range(_MOST_ROUNDS):
            if last < 0:
                break
            terms = _merge(self._stages[: last + 1])
            cumulants = cumulants_of(stacks_of(terms, self._tails))
            widths = [*(_ROUGH_TOLERANCES if rough_first else ()), self._tolerance * _TOLERANCE_SHARE]
            for width in widths:
                layout = choose_layout(cumulants, self._delta, width) if self._is_open(last) else None
                if layout is not None:
                    self._read_backwards(self._prefixes(layout, last, with_lower=width < self._tolerance))
            if self._is_open(last):
                self._narrow(last, one_direction(terms, self._delta, self._tolerance, self._enough[last]))
            last = self._last_open(before=last)
        return self._found

    def _is_open(self, stage: int) -> bool:
        return not (is_settled(self._found[stage], self._tolerance, self._enough[stage]) or stage in self._resolved)

    def _last_open(self, before: int) -> int:
        return max(filter(self._is_open, range(before)), default=-1)

    def _narrow(self, stage: int, bracket: Bracket) -> None:
        """Its upper end also holds for the stages before, as far back as it tells anything new."""
        self._found[stage] = self._found[stage].meet(bracket)
        for earlier in reversed(range(stage)):
            if self._found[earlier].upper <= bracket.upper or math.isinf(self._found[earlier].upper):
                break
            self._found[earlier] = self._found[earlier].meet(Bracket(0.0, bracket.upper))

    def _graded_laws(self, last: int, points: int, *, dominating: bool) -> Iterator[tuple[int, FiniteLaw]]:
        """Each open stage up to the last, with the law so far. Its losses can be told apart in floating point."""
        within_stage = GradedComposer(dominating, points, self._tails)
        between_stages = replace(within_stage, points=int(points * math.sqrt(max(last / _FEW_PRODUCTS, 1))))

        @cache
        def law_of(stage: tuple[Term, ...]) -> FiniteLaw:
            return within_stage.compose(list(stage), [sketch(pair, self._tails) for pair, _ in stage])

        so_far = None
        is_resolvable = False
        for number, stage in enumerate(map(tuple, self._stages[: last + 1])):
            if stage:
                so_far = law_of(stage) if so_far is None else between_stages.product(so_far, law_of(stage))
                is_resolvable = is_resolvable or cumulants_of(self._stacks[stage]).is_resolvable
            if so_far and is_resolvable and self._is_open(number):
                yield number, so_far

    def _by_graded_grids(self, last: int, points: int) -> None:
        """One pass for the upper ends, and one for the lower ends of the stages that are then still open."""
        for stage, law in self._graded_laws(last, points, dominating=True):
            if delta_left := self._deltas_left[stage]:
                self._narrow(stage, widen(Bracket(0.0, upper_end(law, delta_left))))
        for stage, law in self._graded_laws(self._last_open(before=last + 1), points, dominating=False):
            if delta_left := self._deltas_left[stage]:
                lower, allowance = lower_end(law, delta_left)
                self._narrow(stage, widen(Bracket(lower)))
                if Bracket(lower + allowance, self._found[stage].upper).within(self._tolerance):
                    self._resolved.add(stage)

    def _prefixes(self, layout: Layout, last: int, *, with_lower: bool) -> deque[_Prefix]:
        """The compositions up to the latest open stages, as many as fit in memory."""
        composition = TiltedComposition(layout, with_lower=with_lower)

        @lru_cache(maxsize=1)
        def factors_of(stage: tuple[Term, ...]) -> list[Factor]:
            return [factor for stack in self._stacks[stage] for factor in composition.factors(stack)]

        prefixes = deque[_Prefix]()
        for number, stage in enumerate(self._stages[: last + 1]):
            if len(stage) == 1:  # a long run is the same stage over and over
                for factor in factors_of(tuple(stage)):
                    composition.multiply(factor)
            else:
                for stack in self._stacks[tuple(stage)]:
                    composition.add(stack)
            if self._is_open(number) and (delta_left := self._deltas_left[number]):
                prefixes.append(_Prefix(number, composition.copy(), delta_left))
                while len(prefixes) > max(_MOST_KEPT // composition.width, 1):
                    prefixes.popleft()
        return prefixes

    def _read_backwards(self, prefixes: deque[_Prefix]) -> None:
        """A layout suits the stages near the last one, so reading stops at the first that it leaves open."""
        later = Bracket()
        for stage, composition, delta_left in reversed(prefixes):
            self._narrow(stage, Bracket(0.0, later.upper))
            floors = (_NEAR * later.lower, 0.0) if later.lower else (0.0,)
            for floor in floors:
                if self._is_open(stage):
                    self._narrow(stage, widen(composition.read(delta_left, floor).bracket))
            if self._is_open(stage):
                return
            later = self._found[stage]


@np.errstate(all="ignore")  # empty cells have log mass −∞ by design
def running_brackets(
    removing: list[list[Term]], adding: list[list[Term]], delta: float, tolerance: float
) -> list[Bracket]:
    """After each stage, a bracket on the ε of all the pairs so far: the worse of removing the unit and adding it."""
    if not any(removing):
        return [Bracket(0.0, 0.0)] * len(removing)
    found = _RunningBrackets(removing, delta, tolerance, [0.0] * len(removing)).refined(rough_first=False)
    if adding == removing:
        return found
    # The other direction nearly always loses less, which a rough bound is enough to show.
    enough = [bracket.upper for bracket in found]
    others = _RunningBrackets(adding, delta, tolerance, enough).refined(rough_first=True)
    return list(map(Bracket.worst, found, others))
