"""An event in which the many stages of a noise schedule have become few (theorem `merged-stages`).

Steps that differ in their Gaussian noise alone are put in bands. Each step of a band becomes the same public coin toss
between the band's two ends, which dominates them all. The original stages are kept as what is attained.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate

from dpconf.accounting.thinning import size_of
from dpconf.core import events
from dpconf.core.events import Event, composed, inner_events, repeated, terms
from dpconf.support.numbers import round_up

#: Merging is meant to raise ε by this share of a bracket's tolerance at most.
_TOLERANCE_SHARE = 0.2
#: It pays for more stages than this, and if it leaves at most one band for so many stages.
_FEW_STAGES = 16
_STAGES_A_BAND = 3
#: A band whose ends are h apart in ln μ² raises ε by about h²·(this + that·κ·μ²), or by h without a κ.
_CHORD_ERROR = 0.12
_BEND_ERROR = 0.15
#: With little noise, rare large losses of the least noisy stages decide ε. They add this, fading at this pace in ln μ².
_TAIL_ERROR = 5
_TAIL_FADING = 6
_WIDEST_BAND = 0.5
#: A coin's chance is raised by this much, far above its rounding error. That needs a band of this relative width,
_CHANCE_MARGIN = 1e-8
_NARROWEST_BAND = 1e-5
#: and a κ·μ² at which a normal tail is far from underflow.
_LARGEST_BEND = 1000

#: How many steps there are at each μ².
_StepsByNoise = Mapping[Fraction, int]


def _first_mu_squared(step: Event) -> Fraction:
    """A μ² within the step, or 0. It only steers, as the unit that the others are measured in."""
    if isinstance(step, events.Gaussian | events.GaussianMixture | events.BallsInBins):
        return step.mu_squared
    return next(map(_first_mu_squared, inner_events(step)), Fraction(0))


def _scaled(step: Event, factor: Fraction) -> Event:
    """The step, or one that dominates it, with each Gaussian μ² multiplied by the factor. All else stays as it is."""
    match step:
        case events.Gaussian() | events.GaussianMixture() | events.BallsInBins():
            return replace(step, mu_squared=step.mu_squared * factor)
        case events.Sampled() | events.Repeated() | events.EitherWay():
            return replace(step, event=_scaled(step.event, factor))
        case events.Composed() | events.WorstOf() | events.Branching():
            return replace(step, events=tuple(_scaled(inner, factor) for inner in step.events))
        case events.Bounded(options):  # any of its bounds would do
            return _scaled(options[0], factor)
        case _:
            return step


def _bend(step: Event) -> float:
    """The theorem's κ·μ², for which any larger number serves too. It is ∞ for a step that it does not cover."""
    match step:
        case events.Gaussian(mu_squared):
            return float(mu_squared) / 4
        case events.GaussianMixture(mu_squared, examples):
            span = 2 * examples if step.replaced else examples
            return 3 * span**2 * float(mu_squared) / 4
        case events.Sampled(_, inner) | events.EitherWay(events.Sampled(_, events.Gaussian() as inner)):
            return _bend(inner)
        case events.Branching(branches):
            return max(map(_bend, branches))
        case _:
            return math.inf


def _normal_mass(start: float, stop: float) -> float:
    """Twice the mass of N(0, 1) between the roots of these, from whichever side keeps its digits."""
    left = math.sqrt(start / 2)
    right = math.sqrt(stop / 2)
    return math.erf(right) - math.erf(left) if left < 1 else math.erfc(left) - math.erfc(right)


def _chance_of_high(bend: float, low: Fraction, high: Fraction, band: _StepsByNoise) -> Fraction:
    """At least the theorem's w̄, for a `bend` at μ² = 1. A chance of 1 is always enough."""
    width = float(1 - low / high)
    least_bend = bend * float(low)
    most_bend = bend * float(high)
    if not (width > _NARROWEST_BAND and 0 < least_bend < most_bend < _LARGEST_BEND):
        return Fraction(1)
    own_share = -math.expm1(math.log1p(-width) / 2 - 4 * most_bend * width / 3)
    if own_share > 1 - _NARROWEST_BAND:
        return Fraction(1)
    whole = _normal_mass(least_bend, most_bend)
    weights = {scale: _normal_mass(least_bend, bend * float(scale)) / whole for scale in band}
    log_none = math.fsum(count * math.log1p(-own_share * weights[scale]) for scale, count in band.items())
    chance = -math.expm1(log_none / sum(band.values())) / own_share
    return min(round_up(chance + _CHANCE_MARGIN), Fraction(1))


def _common_step(shape: Event, band: _StepsByNoise) -> Event:
    """An event that may take the place of every step of the band at once."""
    low = min(band)
    high = max(band)
    chance = _chance_of_high(_bend(shape), low, high, band)
    if chance == 1:  # more Gaussian noise is a post-processing of less
        return _scaled(shape, high)
    return events.Branching((_scaled(shape, low), _scaled(shape, high)), (1 - chance, chance))


def _bands(steps: _StepsByNoise, bend: float, error: float) -> Iterator[_StepsByNoise]:
    """Each μ² is in exactly one band. Bands widen as the loss that is left gets small. Their widths only steer."""
    scales = sorted(steps, key=float)
    variances_up_to = list(accumulate(steps[scale] * float(scale) for scale in scales))
    top = float(scales[-1])
    while scales:
        high = float(scales[-1])
        in_tail = _TAIL_ERROR * min(top, 1) / (1 + _TAIL_FADING * math.log(top / high)) ** 2
        allowed = error * (variances_up_to[-1] / variances_up_to[len(scales) - 1]) ** (2 / 3)
        width = max(math.sqrt(allowed / (_CHORD_ERROR + _BEND_ERROR * bend * high + in_tail)), allowed)
        low = high * math.exp(-min(width, _WIDEST_BAND))
        members = [scales.pop()]
        while scales and float(scales[-1]) >= low:
            members.append(scales.pop())
        yield {scale: steps[scale] for scale in members}


def _merged_family(shape: Event, stages: list[tuple[Event, int]], error: float) -> Event:
    """Stages of one shape, merged if that leaves few enough."""
    whole = composed(repeated(*stage) for stage in stages)
    steps = Counter[Fraction]()
    for step, count in stages:
        steps[_first_mu_squared(step)] += count
    bands = list(_bands(steps, _bend(shape), error))
    if len(steps) <= max(_FEW_STAGES, _STAGES_A_BAND * len(bands)):
        return whole
    merged = composed(repeated(_common_step(shape, band), sum(band.values())) for band in bands)
    return events.Bounded((merged,), attained=whole)


def _merged_parts(whole: Event, tolerance: float) -> Event:
    """A composition, with the stages of each shape merged. Plain Gaussians stay, since they compose exactly."""
    others = []
    families = defaultdict[Event, list[tuple[Event, int]]](list)
    for part, count in terms(whole).items():
        fewer = with_merged_stages(part, tolerance)
        is_step = fewer is part and not isinstance(part, events.Gaussian) and not getattr(part, "readings", ())
        if is_step and 1e-100 < (scale := _first_mu_squared(part)) < 1e100:
            families[_scaled(part, 1 / scale)].append((part, count))
        else:
            others.append(repeated(fewer, count))
    merged = [_merged_family(shape, stages, _TOLERANCE_SHARE * tolerance) for shape, stages in families.items()]
    found = composed([*others, *merged])
    return whole if terms(found) == terms(whole) else found


@lru_cache(maxsize=16)  # a report asks at several δ
def _merged(event: Event, tolerance: float) -> Event:
    match event:
        case events.Composed() | events.Repeated():
            return _merged_parts(event, tolerance)
        case events.Sampled() | events.EitherWay() | events.BestOf():
            return replace(event, event=with_merged_stages(event.event, tolerance))
        case events.WorstOf() | events.Branching():
            return replace(event, events=tuple(with_merged_stages(inner, tolerance) for inner in event.events))
        case events.Bounded(options, attained, readings):
            by = tuple(with_merged_stages(option, tolerance) for option in options)
            return events.Bounded(by, attained, tuple(with_merged_stages(one, tolerance) for one in readings))
        case _:
            return event


def with_merged_stages(event: Event, tolerance: float) -> Event:
    """An event that dominates this one, with an ε that is higher by a small share of the relative `tolerance`.

    It is the event itself, unless that composes many steps which differ slightly in their Gaussian noise.
    """
    if size_of(event) <= _FEW_STAGES:
        return event
    found = _merged(event, tolerance)
    return event if found == event else found
