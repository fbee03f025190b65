"""Where the checker looks. Nothing here need be trusted: a poor choice can only make a proof fail.

A curve's chords lie above it between any ascending points, and every Rényi order gives a valid bound.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import cache
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from flint import arb

from dpconf.verify.balls import ONE, above, ball
from dpconf.verify.curves import CurveBound, at

#: A loss so large that δ there is the chance of an infinite one.
_ENORMOUS_LOSS = 10**15
#: A rare loss beyond this hardly differs from an infinite one, and must not take the points from the others.
_LONGEST_TAIL = 8
#: A finer grid, as for a pair with no finite loss at all, would use up the spare bits that its slopes need.
_LEAST_SCALE = 1e-22
#: The finest level reaches this many times the scale of the loss, on each side of the centre.
_SCALES_COVERED = 16
_MOST_LEVELS = 200
#: A sparse reading takes at least one point in this many.
_WIDEST_STRIDE = 4
#: A run of this many points is read whole, since testing it would save next to nothing.
_FEWEST_SKIPPED = 4
#: A law with less than this share of the mean variance gets fewer points, down to so many.
_SMALL_SHARE = 1 / 8
_FEWEST_POINTS = 32
#: It keeps one point in this many, so that a finer grid helps every law in the end.
_MOST_THINNING = 32
#: One with more than the mean may get this many times the points, up to so many.
_MOST_GAIN = 8
_MOST_GAINED_POINTS = 8192

#: Searches that are run many times use these tilts alone, so that they share their divergences. Ten make a doubling.
_TILTS = [arb(2 ** (step / 10)) for step in range(-133, 267)]
_NEAR_MISS = 1.05
_GOLDEN = (math.sqrt(5) - 1) / 2
#: Points at which a curve is read, each time that ε doubles.
_POINTS_A_DOUBLING = 64


class GridPoint(NamedTuple):
    """The loss `position`·unit·2^`level`."""

    level: int
    position: int


class Band(NamedTuple):
    """Stages of a noise schedule: the steps at each μ², all from `low` to `high`."""

    low: Fraction
    high: Fraction
    steps: dict[Fraction, int]


def level_step(unit: Fraction, level: int) -> arb:
    """The distance between neighbouring points of a level."""
    return ball(unit) * arb(2) ** level


def _centre(curve: CurveBound, infinite: arb) -> float:
    """Roughly the median of a loss that is mostly far above 0."""

    def is_below_median(loss: float) -> bool:
        return bool(at(curve, arb(loss).exp()) - infinite > 0.5)

    centre = 0.0
    while centre < _ENORMOUS_LOSS / 10 and is_below_median(2 * centre + 1):
        centre = 2 * centre + 1
    for power in range(50):
        jump = centre / 2**power
        if jump > 1 and is_below_median(centre + jump):
            centre += jump
    return centre


def loss_scale(curve: CurveBound) -> float:
    """The finite losses' part of δ(0), which for small losses is about half their mean size."""
    return max(float(at(curve, ONE) - at(curve, arb(_ENORMOUS_LOSS).exp())), _LEAST_SCALE)


def loss_variance(curve: CurveBound, count: int, rare: arb) -> float:
    """Roughly proportional to the variance of one of so many equal losses, or more if they have a long tail.

    The tail is followed until the finite losses' part of δ is `rare`.
    """
    infinite = at(curve, arb(_ENORMOUS_LOSS).exp())
    scale = loss_scale(curve)
    reach = _SCALES_COVERED * scale * math.sqrt(count)
    while reach < _LONGEST_TAIL and at(curve, arb(2 * reach).exp()) - infinite > rare:
        reach *= 2
    return (reach / _SCALES_COVERED) ** 2 / count


def points_for(share: float, points: int, is_many: bool) -> int:
    """The points for a law that has `share` times the mean variance of a composition's terms.

    A law errs by its variance over the square of its points, so the cube root spends points best. Among many terms,
    the few products that hold most of the loss can afford more than the usual `points`.
    """
    if share < _SMALL_SHARE:
        fewer = 16 * math.ceil(points * (share / _SMALL_SHARE) ** (1 / 3) / 16)
        return min(max(fewer, _FEWEST_POINTS, 16 * (points // _MOST_THINNING // 16)), points)
    gain = min(max(share, 1) ** (1 / 3), _MOST_GAIN) if is_many else 1
    return max(points, min(16 * round(points * gain / 16), _MOST_GAINED_POINTS))


def grid_points(curve: CurveBound, unit: Fraction, points: int, negligible: arb, is_sparse: bool) -> list[GridPoint]:
    """Ascending points at which to read a curve: `points` a side on each level, until the mass left is negligible.

    If `is_sparse`, most of those outside the bulk are left out.
    """
    infinite = at(curve, arb(_ENORMOUS_LOSS).exp())
    scale = loss_scale(curve)
    centre = _centre(curve, infinite) if scale > 0.5 else 0.0
    finest = math.floor(math.log2(_SCALES_COVERED * scale / points / unit))
    middle = round(Fraction(centre) / unit / Fraction(2) ** finest)

    def is_high_enough(alpha: arb) -> bool:
        return bool(at(curve, alpha) - infinite < negligible)

    def is_low_enough(alpha: arb) -> bool:
        return bool(at(curve, alpha) - (1 - alpha) < negligible * alpha.min(ONE) or alpha < negligible)

    def outwards(sign: int, is_far_enough: Callable[[arb], bool]) -> Iterator[GridPoint]:
        level = finest
        position = middle
        while level < finest + _MOST_LEVELS and not is_far_enough((position * level_step(unit, level)).exp()):
            distance = abs(position - (middle >> (level - finest)))
            if distance >= points and position % 2 == 0:
                level += 1
                position //= 2
            stride = min(1 + 6 * distance // points, _WIDEST_STRIDE) if is_sparse else 1
            for left in reversed(range(points // 8 + position % 2)):
                position += sign
                if left % stride == 0:
                    yield GridPoint(level, position)

    downwards = list(outwards(-1, is_low_enough))
    upwards = list(outwards(+1, is_high_enough))
    return [*reversed(downwards), GridPoint(finest, middle), *upwards]


def bent_points(points: list[GridPoint], dot_at: Callable[[GridPoint], tuple[arb, arb]], gap: arb) -> list[GridPoint]:
    """The points, without those over which a chord passes within `gap` of the curve. `dot_at` gives α and δ.

    A convex curve is nowhere farther from a chord than it is at any one point, over that point's share of the way from
    the nearer end.
    """
    kept = [points[0]]

    def keep_up_to(last: int, last_dot: tuple[arb, arb], first: int, first_dot: tuple[arb, arb]) -> None:
        if last - first <= _FEWEST_SKIPPED:
            kept.extend(points[first + 1 : last + 1])
            return
        middle = (first + last) // 2
        (first_alpha, first_delta), (last_alpha, last_delta) = first_dot, last_dot
        alpha, delta = middle_dot = dot_at(points[middle])
        share = (alpha - first_alpha) / (last_alpha - first_alpha)
        if abs(first_delta + share * (last_delta - first_delta) - delta) < gap * share * (1 - share):
            kept.extend((points[middle], points[last]))
            return
        keep_up_to(middle, middle_dot, first, first_dot)
        keep_up_to(last, last_dot, middle, middle_dot)

    keep_up_to(len(points) - 1, dot_at(points[-1]), 0, dot_at(points[0]))
    return kept


def _importance(share: float) -> float:
    """How much a step matters, by its share of the largest μ². Where tails are heavy, the least noise decides ε."""
    return share**2 + 20 * share**8


def bands(steps: Mapping[Fraction, int], most: int) -> Iterator[Band]:
    """The steps at each μ², split into up to `most` bands of neighbours. Each μ² is in exactly one band.

    Merging errs by a band's share of the loss times its width squared, which this evens out.
    """
    scales = sorted(steps)
    needs = [
        (steps[high] * _importance(float(high / scales[-1])) * float(1 - low / high) ** 2) ** (1 / 3)
        for low, high in pairwise(scales)
    ]
    sums = list(accumulate(needs, initial=0.0))
    numbers = {scale: min(int(most * own / (sums[-1] or 1)), most - 1) for scale, own in zip(scales, sums, strict=True)}
    last_high = scales[0]
    for _, neighbours in groupby(scales, key=numbers.__getitem__):
        members = list(neighbours)
        # Bands that share an end share the reading of its curve.
        is_close = members[0] - last_high < (members[-1] - members[0]) / 2
        yield Band(last_high if is_close else members[0], members[-1], {scale: steps[scale] for scale in members})
        last_high = members[-1]


def rising_epsilons(delta_at_zero: arb) -> Iterator[arb]:
    """Exact ε that rise geometrically without end, from a small share of δ(0)."""
    first = max(float(delta_at_zero), _LEAST_SCALE) / _POINTS_A_DOUBLING
    step = _POINTS_A_DOUBLING * math.floor(math.log2(first))
    while True:
        yield arb(2 ** (step / _POINTS_A_DOUBLING))
        step += 1


def best_tilt(bound: Callable[[arb], arb]) -> arb:
    """A positive float at which the bound is low: the best of every tenth tilt, and then of its neighbours."""
    rough = min(range(0, len(_TILTS), 10), key=lambda index: above(bound(_TILTS[index])))
    return min(_TILTS[max(rough - 9, 0) : rough + 10], key=lambda tilt: above(bound(tilt)))


def searched_tilt(bound: Callable[[arb], arb], enough: arb | None = None) -> arb:
    """Like `best_tilt`, by a scan and a golden-section search. It stops early at a bound of `enough`.

    The least of several bounds has several dips, so a near miss is followed by a finer scan.
    """

    @cache
    def value(log_tilt: float) -> arb:
        return above(bound(arb(math.exp(log_tilt))))

    found = _golden_section(value, min(range(-12, 36, 2), key=value), 2.0, enough)
    if enough is not None and enough < value(found) < enough * _NEAR_MISS:
        scanned = min((step / 4 for step in range(-16, 48)), key=value)
        found = min(found, _golden_section(value, scanned, 0.25, enough), key=value)
    return arb(math.exp(found))


def _golden_section(value: Callable[[float], arb], scanned: float, reach: float, enough: arb | None) -> float:
    """The best place that it finds within this reach of the scanned one."""
    low = scanned - reach
    high = scanned + reach
    left = high - 2 * reach * _GOLDEN
    right = low + 2 * reach * _GOLDEN
    while high - low > 1e-5:
        if enough is not None and min(value(left), value(scanned)) <= enough:
            break
        if value(left) <= value(right):
            high = right
            right = left
            left = high - _GOLDEN * (high - low)
        else:
            low = left
            left = right
            right = low + _GOLDEN * (high - low)
    return min((scanned, left, right), key=value)
