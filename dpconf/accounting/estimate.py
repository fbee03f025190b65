"""Cheap, unproved estimates of privacy cost. They only steer searches, and never reach a bound."""

import math
from fractions import Fraction
from typing import assert_never

from dpconf.core import events
from dpconf.core.events import Event, terms

#: A larger exponent nears overflow.
_LARGEST_EXPONENT = 500


def _diluted(variance: float, rate: float) -> float:
    """The loss variance after sampling: q²·(e^v − 1) while that is small, and q·v at most."""
    return min(rate**2 * math.expm1(min(variance, _LARGEST_EXPONENT)), rate * variance)


def loss_variance(event: Event) -> float:
    """Roughly the μ² of the Gaussian that behaves like the event when much is composed."""
    match event:
        case events.Gaussian(mu_squared):
            return float(mu_squared)
        case events.Composed() | events.Repeated():
            return sum(count * loss_variance(part) for part, count in terms(event).items())
        case events.Sampled(rate, inner):
            return _diluted(loss_variance(inner), float(rate))
        case events.Laplace() | events.DiscreteLaplace() | events.Approximate():
            return float(event.epsilon) ** 2
        case events.RandomizedResponse(epsilon, options):
            return float(epsilon) ** 2 * 2 / options
        case events.ShuffledReports() | events.ShuffledResponses():
            local = min(float(event.epsilon), _LARGEST_EXPONENT)
            clones = event.reports * math.exp(-local)
            return min(local**2, 4 * math.tanh(local / 2) ** 2 / clones)
        case events.DiscreteGaussian(sigma, shift):
            return float(shift / sigma) ** 2
        case events.BoundedRange(epsilon):
            return float(epsilon) ** 2 / 3
        case events.Concentrated(rho):
            return 2 * float(rho)
        case events.GaussianMixture(mu_squared, examples, rate):
            shifts = 2 * examples if event.replaced else examples
            return _diluted(float(mu_squared), float(rate)) * shifts**2
        case events.BallsInBins(mu_squared, bins):
            return bins * _diluted(float(mu_squared), 1 / bins)
        case events.LargestSum(_, batches):
            return batches * _diluted(loss_variance(event.in_full_view), float(event.share) / batches)
        case events.Branching(branches, chances):
            return sum(float(chance) * loss_variance(branch) for branch, chance in zip(branches, chances, strict=True))
        case events.Bounded(options):
            return min(map(loss_variance, options))
        case events.WorstOf(options):
            return max(map(loss_variance, options))
        case events.EitherWay(inner):
            return loss_variance(inner)
        case events.BestOf(inner):  # about twice the ε
            return 4 * loss_variance(inner)
        case events.Supremum() | events.Unaccounted():
            return 0.0
        case _:
            assert_never(event)


def _never_drawn(rate: float, draws: int) -> float:
    return math.exp(draws * math.log1p(-rate)) if rate < 1 else 0.0


def _chance_unused(event: Event, count: int) -> float:
    """The chance that none of `count` runs uses the unit's data; 0 where that is not known."""
    match event:
        case events.Sampled(rate):
            return _never_drawn(float(rate), count)
        case events.GaussianMixture(_, examples, rate):
            return _never_drawn(float(rate), count * examples)
        case events.Branching(branches, chances):
            once = sum(
                float(chance) * _chance_unused(branch, 1) for branch, chance in zip(branches, chances, strict=True)
            )
            return min(once, 1.0) ** count
        case events.Bounded(options):
            return _chance_unused(options[0], count)
        case events.EitherWay(inner):
            return _chance_unused(inner, count)
        case events.Composed() | events.Repeated():
            return math.prod(_chance_unused(part, count * times) for part, times in terms(event).items())
        case (
            events.Gaussian()
            | events.Laplace()
            | events.DiscreteLaplace()
            | events.DiscreteGaussian()
            | events.BallsInBins()
            | events.LargestSum()
            | events.Approximate()
            | events.RandomizedResponse()
            | events.ShuffledReports()
            | events.ShuffledResponses()
            | events.BoundedRange()
            | events.Concentrated()
            | events.Supremum()
            | events.WorstOf()
            | events.BestOf()
            | events.Unaccounted()
        ):
            return 0.0
        case _:
            assert_never(event)


def chance_of_use(event: Event) -> float:
    """The chance that the unit's data is used at all. A δ this large needs no noise."""
    return 1.0 - _chance_unused(event, 1)


def is_on_plateau(event: Event, delta: Fraction, margin: Fraction) -> bool:
    """Whether parts that rarely use the unit's data could give it away with just this δ, within the margin."""
    highest = float(delta * (1 + margin))
    chances = (1.0 - _chance_unused(part, count) for part, count in terms(event).items())
    return delta * (1 - margin) < sum(chance for chance in chances if chance < highest) < highest
