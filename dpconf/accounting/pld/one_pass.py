"""One end of a bracket, without the other. What the FFT leaves open gets a single pass on graded grids."""

import math

import numpy as np

from dpconf.accounting.bound import Bracket
from dpconf.accounting.pld.compose import (
    DOUBT,
    LEAST_DELTA,
    cumulants_of,
    finite_delta,
    first_points,
    is_settled,
    one_direction,
    refine_by_fft,
    widen,
)
from dpconf.accounting.pld.discretise import Tails
from dpconf.accounting.pld.graded import graded_lower, graded_upper
from dpconf.accounting.pld.pairs import Term
from dpconf.accounting.pld.sketch import sketch
from dpconf.accounting.pld.stacks import stacks_of


def _one_end(terms: list[Term], delta: float, tolerance: float, enough: float, *, is_upper: bool) -> Bracket:
    """A bracket like that of `one_direction`, whose other end may be far off."""
    delta_left = finite_delta(terms, delta)
    if not terms or delta_left <= max(DOUBT * delta, LEAST_DELTA):
        return one_direction(terms, delta, tolerance, enough)
    tails = Tails.allowed(terms, delta_left)
    stacks = stacks_of(terms, tails)
    cumulants = cumulants_of(stacks)
    if not cumulants.is_resolvable:
        return one_direction(terms, delta, tolerance, enough)
    found, _ = refine_by_fft(Bracket(), stacks, cumulants, delta_left, tolerance, enough)
    if is_settled(found, tolerance, enough):
        return found
    on_grids = (terms, [sketch(pair, tails) for pair, _ in terms], tails, delta_left, first_points(tolerance))
    graded = Bracket(0.0, graded_upper(*on_grids)) if is_upper else Bracket(graded_lower(*on_grids).lower)
    return found.meet(widen(graded))


@np.errstate(all="ignore")  # empty cells have log mass −∞ by design
def lower_alone(terms: list[Term], delta: float, tolerance: float, enough: float) -> float:
    """A lower end on the ε of the product of the pairs, for δ > 0."""
    return _one_end(terms, delta, tolerance, enough, is_upper=False).lower


@np.errstate(all="ignore")  # empty cells have log mass −∞ by design
def estimate(terms: list[Term], delta: float, tolerance: float, enough: float) -> Bracket:
    """About what `one_direction` gives. Its lower end may be a guess, so it only steers."""
    found = _one_end(terms, delta, tolerance, enough, is_upper=True)
    if found.within(tolerance) or math.isinf(found.upper):
        return found
    return found._replace(lower=found.upper / (1 + tolerance / 2))
