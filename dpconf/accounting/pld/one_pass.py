"""One end of a bracket, without the other. On graded grids that is a single pass, which nothing refines."""

import math

import numpy as np

from dpconf.accounting.bound import Bracket
from dpconf.accounting.pld.compose import (
    DOUBT,
    LEAST_DELTA,
    finite_delta,
    first_points,
    one_direction,
    suits_graded_grids,
    widen,
)
from dpconf.accounting.pld.discretise import Tails
from dpconf.accounting.pld.graded import FiniteLaw, GradedComposer, lower_end, upper_end
from dpconf.accounting.pld.pairs import Term
from dpconf.accounting.pld.sketch import sketch


def _graded_law(terms: list[Term], delta: float, tolerance: float, *, dominating: bool) -> FiniteLaw | None:
    """The law of the finite losses on the first graded grid. None where `one_direction` would begin otherwise."""
    delta_left = finite_delta(terms, delta)
    if not terms or delta_left <= max(DOUBT * delta, LEAST_DELTA):
        return None
    tails = Tails.allowed(terms, delta_left)
    if not suits_graded_grids(terms, tails, delta_left, tolerance):
        return None
    composer = GradedComposer(dominating, first_points(tolerance), tails)
    return composer.compose(terms, [sketch(pair, tails) for pair, _ in terms])


@np.errstate(all="ignore")  # empty cells have log mass −∞ by design
def lower_alone(terms: list[Term], delta: float, tolerance: float, enough: float) -> float:
    """A lower end on the ε of the product of the pairs, for δ > 0."""
    if low := _graded_law(terms, delta, tolerance, dominating=False):
        return widen(Bracket(lower_end(low, finite_delta(terms, delta)).lower)).lower
    return one_direction(terms, delta, tolerance, enough).lower


@np.errstate(all="ignore")  # empty cells have log mass −∞ by design
def estimate(terms: list[Term], delta: float, tolerance: float, enough: float) -> Bracket:
    """About what `one_direction` gives. Its lower end may be a guess, so it only steers."""
    high = _graded_law(terms, delta, tolerance, dominating=True)
    if high and math.isfinite(upper := upper_end(high, finite_delta(terms, delta))):
        return Bracket(upper / (1 + tolerance / 2), upper)
    return one_direction(terms, delta, tolerance, enough)
