"""A plan's loss, sketched so that many candidates can be ranked quickly. Nothing that is written rests on a sketch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Any

from dpconf.accounting.thinning import size_of, thinned
from dpconf.config.channel import Noise
from dpconf.config.kind import Kind, Member
from dpconf.config.kinds.descent import Descent, Stretch
from dpconf.config.kinds.group import together
from dpconf.config.kinds.stream import StreamKind
from dpconf.config.noise_schedule import NoiseStage
from dpconf.config.plan import Plan, Release
from dpconf.core import events
from dpconf.core.description import Description
from dpconf.core.events import Approximate, Bounded, Concentrated, Event, composed, inner_events, repeated, terms
from dpconf.core.groups.stream import DecayingStream
from dpconf.core.neighbors import Neighbors
from dpconf.support.numbers import round_near

#: A stretch of a stream ends where a period's ε has fallen to one of these shares of the first's.
_STRETCH_ENDS = (0.6, 0.2)
#: A noise schedule of more than twice this many stages gets this many.
_SKETCHED_STAGES = 32
#: The work of one product in a table, and of a pair that takes many.
_PRODUCT_WORK = 1.0
_SLOW_PAIR_WORK = 10
#: That of describing one part, and the factor for a δ so near 1 that only graded grids serve.
_PART_WORK = 0.03
_GRADED_WORK = 100
#: Beyond a usual run, an FFT's grid grows with the root of the steps, until graded grids take over.
_USUAL_STEPS = 100_000
_MOST_FFT_STEPS = 10**8
#: Of more examples than this, few are ever in one batch.
_MANY_EXAMPLES = 1000


def _even_stretches(decay: Fraction) -> Iterator[tuple[Fraction, int]]:
    """For each stretch, a growth of the noise and a number of periods that give it the same sums of ε and of ε²."""
    rate = -math.log(decay)
    edges = sorted({0, *(math.ceil(-math.log(share) / rate) for share in _STRETCH_ENDS), math.inf})
    for start, stop in pairwise(edges):
        plain, squares = (
            math.exp(-fall * start) * math.expm1(-fall * (stop - start)) / math.expm1(-fall)
            for fall in (rate, 2 * rate)
        )
        periods = max(round(plain**2 / squares), 1)
        yield round_near(math.sqrt(periods / squares)), periods


class _SketchedStream(DecayingStream):
    def _pure_lifetime(self, first: Event, concentrated: Concentrated, neighbors: Neighbors) -> Event:
        stretches = (repeated(self._at(growth, neighbors), periods) for growth, periods in _even_stretches(self.decay))
        return Bounded((composed(stretches), Approximate(self._pure_total(first)), concentrated))


class _SketchedStreamKind(StreamKind):
    def compile(self, noise: Mapping[str, Noise], members: Sequence[Member]) -> Description:
        return _SketchedStream(together(members), self.keys.decay)


def _joined(stages: Sequence[NoiseStage]) -> NoiseStage:
    """One stage with the same steps, and the same sum of their μ²."""
    steps = sum(stage.steps for stage in stages)
    precision = sum(stage.steps / float(stage.factor) ** 2 for stage in stages)
    return NoiseStage(steps, round_near(math.sqrt(steps / precision)))


@lru_cache(maxsize=64)  # every candidate has the same ones
def _fewer_stages(kind: Descent[Any]) -> Descent[Any]:
    stretches = []
    for run, stages in kind.stretches:
        size = math.ceil(len(stages) / _SKETCHED_STAGES)
        joined = tuple(_joined(stages[start : start + size]) for start in range(0, len(stages), size))
        stretches.append(Stretch(run, joined))
    return kind.with_stretches(stretches)


def _sketched_kind(kind: Kind[Any]) -> Kind[Any]:
    if isinstance(kind, StreamKind):
        return _SketchedStreamKind(kind.keys, kind.facts)
    if isinstance(kind, Descent) and any(len(stages) > 2 * _SKETCHED_STAGES for _, stages in kind.stretches):
        return _fewer_stages(kind)
    return kind


def _sketched(release: Release) -> Release:
    return replace(release, kind=_sketched_kind(release.kind), children=tuple(map(_sketched, release.children)))


def sketched_plan(plan: Plan) -> Plan:
    """The plan with few stretches to each stream, and few stages to each noise schedule."""
    if any(_sketched_kind(release.kind) is not release.kind for release in plan.walk()):
        return replace(plan, releases=tuple(map(_sketched, plan.releases)))
    return plan


def sketched_event(plan: Plan) -> Event:
    """It is the plan's own event, unless that has a stream or many like parts."""
    return thinned(sketched_plan(plan).event)


def _pair_work(event: Event, is_tabulated: bool = False) -> float:
    counts = terms(event)
    products = len(counts) - 1 + math.log2(max(counts.values(), default=1)) if is_tabulated else 0
    total = 0.5 + _PRODUCT_WORK * max(products, 0)
    for part in counts:
        match part:
            case events.Bounded(options):
                total += _pair_work(options[0], is_tabulated)
            case events.GaussianMixture():
                total += math.sqrt(min(part.examples, _MANY_EXAMPLES))
            case events.BallsInBins() | events.BestOf():
                total += _SLOW_PAIR_WORK + sum(_pair_work(inner, True) for inner in inner_events(part))
            case _:
                total += 0.2 + sum(_pair_work(inner, True) for inner in inner_events(part))
    steps = sum(count for part, count in counts.items() if isinstance(part, events.Sampled | events.GaussianMixture))
    return total * max(math.sqrt(min(steps, _MOST_FFT_STEPS) / _USUAL_STEPS), 1)


def accounting_work(plan: Plan) -> float:
    """About how long one sketch takes to bound, where plain DP-SGD counts 1. Unlike a clock, it never varies."""
    without_fft = _GRADED_WORK if plan.header.privacy.limit.delta > Fraction(99, 100) else 1
    describing = _PART_WORK * size_of(sketched_plan(plan).event)
    return describing + without_fft * _pair_work(sketched_event(plan))
