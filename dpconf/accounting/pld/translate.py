"""From events to the pairs that dominate them. Each pair's class names its theorem."""

import math
from collections import Counter, deque
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import assert_never

import numpy as np

from dpconf.accounting.methods import RENYI_ONLY
from dpconf.accounting.pld import discrete
from dpconf.accounting.pld.compose import revealing_chance
from dpconf.accounting.pld.discretise import Tails
from dpconf.accounting.pld.envelope import BoundedRangePair, EnvelopePair
from dpconf.accounting.pld.from_curve import pair_from_curve
from dpconf.accounting.pld.graded import GradedComposer
from dpconf.accounting.pld.layout import Cumulants
from dpconf.accounting.pld.leaking import LeakingPair
from dpconf.accounting.pld.mixture import MixturePair, OpposedPair
from dpconf.accounting.pld.pairs import GaussianPair, LaplacePair, Pair, Reversed, SampledPair, Term
from dpconf.accounting.pld.sketch import sketch
from dpconf.core import events
from dpconf.core.events import Event, terms
from dpconf.core.noise.tails import FARTHEST_SHIFT
from dpconf.support.arrays import Floats

#: The share of δ that a part which is tabulated ahead of the composition may cut: enough for 10⁷ repeats of it.
_CUT = 1e-13
#: Tables are made as for this δ at most, so that one serves every δ that a report shows.
_USUAL_DELTA = 1e-12
#: A smaller tail is too near underflow to find.
_LEAST_TAIL = 1e-280
#: In a table, and among more terms than this, wide discrete Gaussians are merged as continuous ones.
_FEW_TERMS = 8
#: A table's grid has this many points over the root of the tolerance; at most so many, or so many when made finer.
_TABLE_POINTS = 50
_MOST_FIRST_POINTS = 4096
_MOST_POINTS = 20_000
#: Above this tolerance a bound only ranks or illustrates, and this many points serve.
_RANKING_TOLERANCE = 2.5e-3
_RANKING_POINTS = 450

#: Upper bounds on an event's δ at each ε ≥ 0, both ways round.
DeltaBounds = Callable[[Event, Floats], Floats]


class NoPairError(Exception):
    """The event has no known dominating pair."""


def _reverse(pair: Pair) -> Pair:
    return pair.base if isinstance(pair, Reversed) else Reversed(pair)


def _envelope(pairs: list[Pair]) -> Pair:
    """The least pair that dominates all of these. Among Gaussians, or among Laplace pairs, it is the largest shift."""
    distinct = tuple(dict.fromkeys(pairs))
    mus = [pair.mu for pair in distinct if isinstance(pair, GaussianPair)]
    if len(mus) == len(distinct):
        return GaussianPair(max(mus))
    epsilons = [pair.epsilon for pair in distinct if isinstance(pair, LaplacePair)]
    if len(epsilons) == len(distinct):
        return LaplacePair(max(epsilons))
    return distinct[0] if len(distinct) == 1 else EnvelopePair(distinct)


#: Equal events must get the very same table, since tables compare by identity.
_response = lru_cache(maxsize=4096)(discrete.randomized_response)


@lru_cache(maxsize=1024)  # both directions of a stream must find the tables of all its stretches
def _table(terms_of_pairs: tuple[Term, ...], dominating: bool, points: int, delta: float) -> Pair:
    """One finite pair for a composition, on the side that `dominating` asks for."""
    parts = list(terms_of_pairs)
    revealing = revealing_chance(parts)
    if revealing > 1 - 1e-15:  # two laws with next to nothing in common
        return discrete.TablePair(np.zeros(1), np.array([-600.0]), p_only=1.0, q_only=1.0)
    share = _CUT / sum(count for _, count in parts)
    tails = Tails(share, max(share * delta, _LEAST_TAIL))
    sketches = [sketch(pair, tails) for pair, _ in parts]
    if not Cumulants(sketches, [count for _, count in parts]).is_resolvable:
        raise NoPairError
    law = GradedComposer(dominating, points, tails).compose(parts, sketches)
    log_mass = np.log(law.mass)
    p_only = min(law.infinite + revealing, 1.0)
    q_only = max(0.0, 1 - float(np.exp(log_mass - law.loss).sum()))  # the Q that no finite loss accounts for
    return discrete.TablePair(law.loss, log_mass, p_only, q_only)


class Translator:
    """Gives the pairs that dominate an event; or, if not `dominating`, pairs that an exact event dominates.

    Equal events get equal pairs, so that they compose as powers and a symmetric event is computed once. Parameters are
    rounded to the nearest float, which the bracket's allowance covers. `delta`, `tolerance` and `fineness` only steer.
    """

    def __init__(
        self,
        delta: float,
        tolerance: float,
        dominating: bool = True,
        fineness: int = 1,
        delta_bounds: DeltaBounds | None = None,
    ) -> None:
        """With `delta_bounds`, the parts that have no pair of their own get one that dominates those bounds."""
        self._delta = delta
        self._tolerance = tolerance
        self._dominating = dominating
        self._fineness = fineness
        self._delta_bounds = delta_bounds
        first_points = min(int(_TABLE_POINTS / math.sqrt(tolerance)), _MOST_FIRST_POINTS)
        if tolerance > _RANKING_TOLERANCE:
            first_points = min(first_points, _RANKING_POINTS)
        self._points = min(first_points * fineness, _MOST_POINTS)
        self._mixture = cache(MixturePair.of)
        self._stand_ins: dict[Event, Pair] = {}
        self._tabulated = False
        self._smoothed = False

    @property
    def is_one_sided(self) -> bool:
        """Whether some pair of an exact event only bounds it, from above or from below."""
        return self._tabulated or self._smoothed

    @np.errstate(all="ignore")  # empty cells have log mass −∞ by design
    def directions(self, event: Event) -> tuple[list[Term], list[Term]]:
        """The pairs to compose when the unit is removed, and when it is added. Raises `NoPairError`."""
        return self._terms(event, adding=False), self._terms(event, adding=True)

    @np.errstate(all="ignore")  # empty cells have log mass −∞ by design
    def removing(self, event: Event) -> list[Term]:
        """The first of `directions` alone."""
        return self._terms(event, adding=False)

    def single(self, event: Event, adding: bool) -> Pair:
        """One pair for the whole event. A composition is tabulated. Raises `NoPairError`."""
        counts = terms(event)
        for part, count in counts.items():
            if isinstance(part, events.Approximate) and not part.epsilon and count == 1 and float(part.delta) < 1:
                others = events.composed(events.repeated(*term) for term in counts.items() if term[0] != part)
                return LeakingPair(self.single(others, adding), float(part.delta))
        parts = tuple(self._terms(event, adding, is_for_table=sum(counts.values()) > 1))
        if not parts:
            return _response(0.0)  # two equal laws
        first_pair, first_count = parts[0]
        if len(parts) == 1 and first_count == 1:
            return first_pair
        self._tabulated = True
        return _table(parts, self._dominating, self._points, min(self._delta, _USUAL_DELTA))

    def _terms(self, event: Event, adding: bool, *, is_for_table: bool = False) -> list[Term]:
        """The distinct pairs of a composition. Gaussians are merged into one (theorem `gaussian-composition`)."""
        found: Counter[Pair] = Counter()
        renyi_only: list[Event] = []
        mu_squared = 0.0
        pending = deque(terms(event).items())
        # From this σ on, the variance that merging adds or takes away is a quarter of the tolerance.
        wide = math.sqrt(4 * events.ROUNDING_VARIANCE / self._tolerance)
        if len(pending) <= _FEW_TERMS and not is_for_table:
            wide = math.inf
        while pending:
            part, count = pending.popleft()
            if isinstance(part, events.Gaussian):
                mu_squared += count * float(part.mu_squared)
            elif isinstance(part, events.DiscreteGaussian) and part.sigma > wide:
                mu_squared += count * part.shift**2 / self._continuous_variance(part)
                self._smoothed = True
            elif isinstance(part, events.Bounded):  # any of its bounds would do
                pending.extend((inner, count * times) for inner, times in terms(part.by[0]).items())
            elif isinstance(part, RENYI_ONLY):
                renyi_only.append(events.repeated(part, count))
            elif not isinstance(part, events.Supremum):  # which loses nothing at δ > 0
                found[self._pair(part, adding)] += count
        if mu_squared:
            found[GaussianPair(math.sqrt(mu_squared))] += 1
        if renyi_only:  # their divergences add, which loses less than composing a pair for each
            found[self._stand_in(events.composed(renyi_only))] += 1
        return list(found.items())

    def _continuous_variance(self, event: events.DiscreteGaussian) -> float:
        """The variance of continuous noise on the safe side of discrete noise (theorem `discrete-as-continuous`)."""
        rounding = -events.ROUNDING_VARIANCE if self._dominating else events.ROUNDING_VARIANCE
        return float(event.sigma) ** 2 + rounding

    def _pair(self, event: Event, adding: bool) -> Pair:
        """The pair of one part of a composition."""
        match event:
            case events.Laplace(epsilon):
                return LaplacePair(float(epsilon))
            case events.Sampled(rate, events.Approximate(_, 1)):
                # The dataset with the unit gives it away at this rate. Otherwise the two look the same.
                hidden = np.array([math.log1p(-rate)])
                revealing = discrete.TablePair(loss=hidden, log_mass=hidden, p_only=float(rate))
                return Reversed(revealing) if adding else revealing
            case events.Sampled(rate, inner):
                # Adding the unit is (Q, (1 − q)·Q + q·P), for a (Q, P) that dominates adding it without sampling.
                base = self.single(inner, adding)
                return Reversed(SampledPair(_reverse(base), float(rate))) if adding else SampledPair(base, float(rate))
            case events.DiscreteLaplace(scale, shift):
                return discrete.DiscreteLaplacePair(float(scale), shift)
            case events.DiscreteGaussian(sigma, shift):
                if shift > FARTHEST_SHIFT * sigma:
                    raise NoPairError
                return discrete.DiscreteGaussianPair(float(sigma), shift)
            case events.Approximate(epsilon, delta):
                if float(delta) >= 1:
                    raise NoPairError
                return _response(float(epsilon), 2, float(delta))
            case events.RandomizedResponse(epsilon, options):
                return _response(float(epsilon), options)
            case events.BoundedRange(epsilon):
                return BoundedRangePair(float(epsilon))
            case events.GaussianMixture(mu_squared, 1, rate, None, True) if float(rate) < 1:
                return OpposedPair(math.sqrt(mu_squared), float(rate))
            case events.GaussianMixture():
                mixture = self._mixture(event, _CUT * self._delta)
                if mixture is None:
                    raise NoPairError
                return Reversed(mixture) if adding and not event.replaced else mixture
            case events.BallsInBins():
                from dpconf.accounting.pld.balls_in_bins import balls_in_bins_pairs

                self._smoothed = True
                tolerance = self._tolerance / self._fineness**2
                pairs = balls_in_bins_pairs(event, self._dominating, tolerance, _CUT * self._delta)
                return pairs.adding if adding else pairs.removing
            case events.LargestSum():
                from dpconf.accounting.pld.largest_sum import largest_sum_pair

                return Reversed(largest_sum_pair(event)) if adding else largest_sum_pair(event)
            case events.ShuffledReports():
                from dpconf.accounting.pld.shuffled import clones_pair

                return clones_pair(event, _CUT * self._delta)
            case events.ShuffledResponses():
                from dpconf.accounting.pld.shuffled import responses_pair

                counted = responses_pair(event, _CUT * self._delta)
                return Reversed(counted) if adding else counted
            case events.Branching():
                return self._branching(event, adding)
            case events.WorstOf(options):
                return _envelope([self.single(option, adding) for option in options])
            case events.EitherWay(inner):
                return _envelope([self.single(inner, adding=False), self.single(inner, adding=True)])
            case (
                events.Gaussian()
                | events.Concentrated()
                | events.BestOf()
                | events.Bounded()
                | events.Supremum()
                | events.Composed()
                | events.Repeated()
            ):
                return self.single(event, adding)  # `_terms` takes these apart or merges them
            case events.Unaccounted():
                raise NoPairError
            case _:
                assert_never(event)

    def _branching(self, event: events.Branching, adding: bool) -> Pair:
        """Each branch in turn is set against all those before it. Their chances are divided as fractions."""
        from dpconf.accounting.pld.branching import BranchingPair

        pair = self.single(event.events[0], adding)
        before = event.chances[0]
        for branch, chance in zip(event.events[1:], event.chances[1:], strict=True):
            both = before + chance
            pair = BranchingPair(pair, float(before / both), self.single(branch, adding), float(chance / both))
            before = both
        return pair

    def _stand_in(self, event: Event) -> Pair:
        """A pair that dominates an event which is known by its Rényi divergences alone."""
        if self._delta_bounds is None or not self._dominating:
            raise NoPairError
        if event not in self._stand_ins:
            self._stand_ins[event] = pair_from_curve(partial(self._delta_bounds, event), _CUT * self._delta)
        pair = self._stand_ins[event]
        if pair.p_only > self._delta:  # it would prove nothing
            raise NoPairError
        return pair
