"""Bracket the ε of composed pairs, refining until the bracket itself shows that it is narrow enough.

Every attempt gives a valid bracket, so they are simply intersected. Which are made affects tightness alone.
"""

import math

import numpy as np

from dpconf.accounting.bound import Bracket
from dpconf.accounting.logarithms import log_sum
from dpconf.accounting.pld.discretise import Tails, chernoff, spread
from dpconf.accounting.pld.graded import graded_lower, graded_upper, least_points
from dpconf.accounting.pld.layout import Cumulants, Layout, choose_layout, rough_saddle
from dpconf.accounting.pld.pairs import Term, framed
from dpconf.accounting.pld.sketch import sketch
from dpconf.accounting.pld.stacks import Stack, stacks_of
from dpconf.accounting.pld.tilted import Readout, TiltedComposition

#: Relative allowance on ε for the rounding that no budget counts one by one.
_MARGIN = 1e-7
#: The allowance for rounding in one step's log moment.
_MOMENT_ERROR = 1e-12
#: When less than this share of δ is left for finite losses, rounding leaves the remainder in doubt.
DOUBT = 1e-7
#: Below this δ, the masses that decide it would underflow.
LEAST_DELTA = 1e-240
#: The tolerances at which an upper end alone is tried.
_ROUGH_TOLERANCES = (0.03, 0.004)
#: Where `enough` is this many deviations above the mean loss, Chernoff's bound is tried before any grid.
_FAR_TAIL = 10
_MOST_LAYOUTS = 4
#: A wider bracket than this only ranks candidates.
_FINE_TOLERANCE = 1e-3
#: For up to this many terms, an FFT of more points than this takes about as long as graded grids do.
_FEW_TERMS = 8
_LARGE_GRID = 80_000
#: One product of graded laws, at the first number of points, takes about as long as one term on this many points of
#: an FFT: so many for its overhead, and so many more for each point.
_PRODUCT_OVERHEAD = 2500
_PRODUCT_WORK = 15
#: The same for each grid point that the widest pair spans, or one that has no family, such as an envelope.
_CELL_WORK = 10
#: A graded grid starts with this many points over the root of the tolerance, and has at most so many.
_GRADED_POINTS = 36
_MOST_GRADED_POINTS = 8192
#: Where a rough bracket will do, it starts with one over the tolerance, kept within this range.
_ROUGH_POINTS = (128, 400)
#: A finer graded grid that leaves this share of the width is the last.
_STALLED = 0.8


def widen(bracket: Bracket) -> Bracket:
    """The bracket with its rounding allowance. An end that is not a number proves nothing."""
    lower = bracket.lower * (1 - _MARGIN)
    upper = bracket.upper * (1 + _MARGIN)
    return Bracket(lower if 0 < lower < math.inf else 0.0, upper if upper >= 0 else math.inf)


def revealing_chance(terms: list[Term]) -> float:
    """The chance 1 − ∏(1 − `p_only`) that some step gives the unit away outright, to floating-point accuracy."""
    log_none_does = sum(count * float(np.log1p(-pair.p_only)) for pair, count in terms if pair.p_only)
    return -math.expm1(log_none_does)


def finite_delta(terms: list[Term], delta: float) -> float:
    """What is left of δ for the finite losses. `DOUBT` covers the rounding in this difference."""
    return delta - revealing_chance(terms)


def cumulants_of(stacks: list[Stack]) -> Cumulants:
    """The estimates from which the stacks' layout is chosen."""
    return Cumulants([stack.sketch for stack in stacks], [stack.counts for stack in stacks])


def _by_fft(stacks: list[Stack], layout: Layout, delta: float, *, with_lower: bool = True) -> Readout:
    composition = TiltedComposition(layout, with_lower=with_lower)
    for stack in stacks:
        composition.add(stack)
    return composition.read(delta)


def _moment_bound(stacks: list[Stack], tilt: float, delta: float) -> float:
    """An upper end by Chernoff's bound, for the pairs that dominate on the sketches' own edges."""
    log_moment = 0.0
    for stack in stacks:
        atoms, infinite = spread(stack.sketch.cells, stack.sketch.edges)
        log_moments = log_sum(atoms.log_mass + tilt * atoms.loss) + _MOMENT_ERROR
        log_moment += float(stack.counts @ np.ravel(log_moments))
        delta -= float(stack.counts @ np.ravel(infinite))
    return float(chernoff(np.array(log_moment), np.array(tilt), delta)) if delta > 0 else math.inf


def _top_bound(stacks: list[Stack], delta: float) -> float:
    """An upper end that needs no grid. If the loss passes `top` with chance η, then δ(ε) ≤ η + 1 − e^(ε − top).

    It is tight for a loss that hardly varies, as when a unit is added to a sampled release with next to no noise.
    """
    top = 0.0
    chance_beyond = 0.0
    for stack in stacks:
        high = stack.sketch.high
        is_above = framed(stack.sketch.edges >= high[..., None], False, False)[..., :-1]  # by each cell's left edge
        top += float(stack.counts @ np.ravel(high))
        chance_beyond += float(stack.counts @ np.ravel((np.exp(stack.sketch.cells.log_p) * is_above).sum(-1)))
    delta_left = delta * (1 - _MARGIN) - 2 * chance_beyond  # rounded down
    if not delta_left >= 0:
        return math.inf
    return max(top * (1 + _MARGIN) + math.log1p(-delta_left), 0.0)


def first_points(tolerance: float) -> int:
    """The points of the first graded grid."""
    if tolerance > _FINE_TOLERANCE:
        return int(np.clip(1 / tolerance, *_ROUGH_POINTS))
    return min(int(_GRADED_POINTS / math.sqrt(tolerance)), _MOST_GRADED_POINTS)


def _graded_is_quicker(stacks: list[Stack], cumulants: Cumulants, layout: Layout, tolerance: float) -> bool:
    """An FFT's size grows with the root of the steps, and the number of graded products with their logarithm."""
    counts = np.concatenate([stack.counts for stack in stacks])
    products = 1.5 * math.log2(counts.max()) + 2 * len(counts)
    points = least_points(first_points(tolerance), len(counts)) if len(counts) > _FEW_TERMS else first_points(tolerance)
    graded_work = products * (_PRODUCT_OVERHEAD + _PRODUCT_WORK * points)
    lone = [stack.sketch for stack in stacks if stack.pairs[0].family is None]
    losses = cumulants.widest + sum(float(own.high - own.low) for own in lone)
    return graded_work < layout.size * min(len(counts), _FEW_TERMS) + _CELL_WORK * losses / layout.step


def suits_graded_grids(terms: list[Term], tails: Tails, delta: float, tolerance: float) -> bool:
    """Whether they can resolve these losses, and an FFT either cannot or would be slower."""
    stacks = stacks_of(terms, tails)
    cumulants = cumulants_of(stacks)
    if not cumulants.is_resolvable or delta < LEAST_DELTA:
        return False
    layout = choose_layout(cumulants, delta, tolerance)
    return layout is None or _graded_is_quicker(stacks, cumulants, layout, tolerance)


def _cheap_upper(
    terms: list[Term], tails: Tails, stacks: list[Stack], cumulants: Cumulants, delta: float, limit: float
) -> float | None:
    """An upper end within the limit, if Chernoff's bound or a coarse grid finds one."""
    for tolerance in _ROUGH_TOLERANCES:
        layout = choose_layout(cumulants, delta, tolerance)
        if layout is None:
            return None
        upper = _moment_bound(stacks, layout.saddle, delta) if tolerance == _ROUGH_TOLERANCES[0] else math.inf
        if not upper * (1 + _MARGIN) <= limit:
            if _graded_is_quicker(stacks, cumulants, layout, tolerance):
                sketches = [sketch(pair, tails) for pair, _ in terms]
                upper = graded_upper(terms, sketches, tails, delta, first_points(tolerance))
            else:
                upper = _by_fft(stacks, layout, delta, with_lower=False).bracket.upper
        upper = widen(Bracket(0.0, max(upper, 0.0))).upper
        if upper <= limit:
            return upper
        if not upper <= limit * (1 + tolerance):  # a finer grid would not get there
            return None
    return None


def _refinement(found: Bracket, tolerance: float) -> float:
    """The factor on the grid step that should meet the tolerance, since the width goes with the step squared."""
    return max(0.2, 0.85 * math.sqrt(tolerance * found.lower / (found.upper - found.lower)))


def is_settled(found: Bracket, tolerance: float, enough: float) -> bool:
    return found.within(tolerance) or found.upper <= enough


def refine_by_fft(
    found: Bracket, stacks: list[Stack], cumulants: Cumulants, delta: float, tolerance: float, enough: float
) -> tuple[Bracket, bool]:
    """The bracket, narrowed on a few layouts, each chosen from what the earlier ones showed; and whether it gave up.

    A first call gives up where graded grids are quicker, and once a large grid misses if there are few terms.
    """
    is_first = math.isinf(found.upper)
    may_give_up = is_first and sum(len(stack.pairs) for stack in stacks) <= _FEW_TERMS
    estimate = None if is_first else max(found.lower, found.upper / 2)
    widest_step = math.inf
    tried: list[Layout] = []
    for _ in range(_MOST_LAYOUTS):
        layout = choose_layout(cumulants, delta, tolerance, estimate, widest_step)
        if layout is None or layout in tried:
            break
        tried.append(layout)
        if is_first and _graded_is_quicker(stacks, cumulants, layout, tolerance):
            return found, True
        readout = _by_fft(stacks, layout, delta)
        found = found.meet(widen(readout.bracket))
        if is_settled(found, tolerance, enough) or math.isinf(found.upper):
            break
        if may_give_up and layout.size > _LARGE_GRID:
            return found, True
        estimate = max(found.lower, found.upper / 2)
        if readout.clean:
            widest_step = layout.step * _refinement(found, tolerance)
    return found, False


def _refine_graded(
    found: Bracket, terms: list[Term], tails: Tails, delta: float, tolerance: float, enough: float, mean: float
) -> Bracket:
    """The bracket, narrowed on ever finer graded grids for as long as that helps.

    With δ near 1, ε lies far below the `mean` loss, which then sets the scale that the grids can resolve.
    """
    sketches = [sketch(pair, tails) for pair, _ in terms]
    coarsest = first_points(tolerance)
    points = coarsest
    while True:
        width_before = found.upper - found.lower
        found = found.meet(widen(Bracket(0.0, graded_upper(terms, sketches, tails, delta, points))))
        if found.upper <= enough:
            return found
        readout = graded_lower(terms, sketches, tails, delta, points)
        found = found.meet(widen(Bracket(readout.lower)))
        width = found.upper - found.lower
        allowed_width = tolerance * max(found.lower, mean if delta > 0.5 else 0)
        if readout.allowance < allowed_width:  # the grid leaves room for it
            allowed_width /= 2
        is_resolved = width - readout.allowance <= allowed_width
        stalled = is_resolved or math.isinf(width) or (points > coarsest and width > _STALLED * width_before)
        if is_settled(found, tolerance, enough) or points == _MOST_GRADED_POINTS or stalled:
            return found
        by_the_grid = found._replace(lower=found.lower + readout.allowance)
        points = min(int(points / min(_refinement(by_the_grid, tolerance), 0.5)), _MOST_GRADED_POINTS)


def _finite_bracket(terms: list[Term], delta: float, tolerance: float, enough: float, rival: Bracket | None) -> Bracket:
    """A bracket on the ε at which the finite losses alone have this δ."""
    tails = Tails.allowed(terms, delta)
    stacks = stacks_of(terms, tails)
    cumulants = cumulants_of(stacks)
    if not cumulants.is_resolvable:
        return widen(Bracket(0.0, _top_bound(stacks, delta)))
    if rival is None and cumulants.deviation > 0 and enough > cumulants.mean + _FAR_TAIL * cumulants.deviation:
        by_moments = _moment_bound(stacks, rough_saddle(cumulants, delta, tolerance), delta)
        found = widen(Bracket(0.0, max(by_moments, 0.0)))
        if found.upper <= enough:
            return found
    if rival is not None:
        enough = max(enough, rival.upper)
        upper = _cheap_upper(terms, tails, stacks, cumulants, delta, enough)
        if upper is not None:
            return Bracket(0.0, upper)
        enough = max(enough, rival.lower * (1 + tolerance))  # the worse of the two is then bracketed narrowly enough
    found, gave_up = refine_by_fft(Bracket(), stacks, cumulants, delta, tolerance, enough)
    if is_settled(found, tolerance, enough):
        return found
    found = _refine_graded(found, terms, tails, delta, tolerance, enough, cumulants.mean)
    if gave_up and not is_settled(found, tolerance, enough):
        found, _ = refine_by_fft(found, stacks, cumulants, delta, tolerance, enough)
    return found


def one_direction(
    terms: list[Term], delta: float, tolerance: float, enough: float = 0.0, rival: Bracket | None = None
) -> Bracket:
    """A bracket on the ε of the product of the pairs, in the order that they are given, for δ > 0.

    Refinement stops at a relative width of `tolerance`, or once the upper end is down to `enough`. A `rival` is the
    bracket of the other direction. That nearly always loses more, so cheap bounds are then tried first.
    """
    if not terms:
        return Bracket(0.0, 0.0)
    delta_left = finite_delta(terms, delta)
    doubt = DOUBT * delta
    if delta_left < -doubt:
        return Bracket(math.inf, math.inf)
    if delta < LEAST_DELTA:
        return Bracket()
    if delta_left < doubt:  # at most 2·doubt is left, and perhaps nothing
        return Bracket(_finite_bracket(terms, 2 * doubt, tolerance, enough, rival=None).lower)
    return _finite_bracket(terms, delta_left, tolerance, enough, rival)


@np.errstate(all="ignore")  # empty cells have log mass −∞ by design
def bracket(removing: list[Term], adding: list[Term], delta: float, tolerance: float, enough: float = 0.0) -> Bracket:
    """A bracket on the ε of the composition: the worse of removing the unit and adding it."""
    found = one_direction(removing, delta, tolerance, enough)
    if adding == removing:
        return found
    return found.worst(one_direction(adding, delta, tolerance, enough, rival=found))
