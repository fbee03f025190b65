"""The accountant: use a closed form where there is one, and otherwise the least valid numerical bound.

Every method gives a proved upper end, so the choice among them (docs/mathematics.md, "Which method is used") affects
tightness alone. NumPy and SciPy load only when no closed form applies.
"""

import math
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

from dpconf.accounting import gaussian, theorems
from dpconf.accounting.attained import attained_options, is_exact
from dpconf.accounting.bound import Bound, Method
from dpconf.accounting.estimate import is_on_plateau
from dpconf.accounting.methods import (
    has_lone_selection,
    has_poisson_tries,
    has_renyi_only_part,
    is_renyi_only,
    renyi_may_beat_pair,
)
from dpconf.accounting.readings import each_reading
from dpconf.accounting.schedules import with_merged_stages
from dpconf.accounting.thinning import size_of, thinned
from dpconf.core.algebra import basic
from dpconf.core.algebra.concentrated import total_mu_squared
from dpconf.core.derivation import Derivation, Figure, Inputs, Root
from dpconf.core.events import Event, Laplace, terms
from dpconf.support.numbers import float_down, float_up

#: The bracket's relative width. It leaves room for rounding the ends for print, within 0.1%.
TOLERANCE = 9e-4
#: The share by which a solved plan's ε is raised, so that the exact checker can prove it on an affordable grid.
CHECKING_MARGIN = 2.5e-4
#: The share of δ that it leaves for the same purpose, where a higher ε would not lower δ.
_DELTA_MARGIN = Fraction(1, 100)
#: The widths that are tried in turn while a claim lies inside the bracket.
_REFINED_TOLERANCES = (5e-5, 3e-6)
#: The lower end for a Poisson number of tries is slow to refine, and far from the upper end in any case. Its bracket
#: may be this many times as wide as was asked for, up to this width.
_POISSON_WIDENING = 10
_POISSON_TOLERANCE = 0.01
#: A thinned event's ε is taken to be at most this many times the whole one's.
_THINNING_ERROR = 1.03
#: A claim that holds gets its lower end in one pass, if what is attained has more parts than this.
_MANY_PARTS = 400
#: Relative allowance for a few operations in floating point.
_ROUNDING = Fraction(1, 10**15)


def epsilon_bound(event: Event, delta: Fraction, tolerance: float = TOLERANCE) -> Bound:
    """Bracket the least ε for which the event is (ε, δ)-DP, both when the unit is added and when it is removed.

    The upper end is rounded up and the lower end down. `tolerance` is the relative width to aim for.
    """
    return with_attained_lower(worst_case_bound(event, delta, tolerance), event, tolerance)


def bound_for_claim(event: Event, epsilon: Fraction, delta: Fraction) -> Bound:
    """Like `epsilon_bound`, refined for as long as that might settle the claim."""
    for tolerance in (TOLERANCE, *_REFINED_TOLERANCES):
        merged = with_merged_stages(event, tolerance)
        bound = worst_case_bound(merged, delta, tolerance)
        if merged is not event:
            bound = replace(bound, derivation=(Derivation(theorems.MERGED_STAGES, {}, None), *bound.derivation))
        bound = with_attained_lower(bound, merged, tolerance, in_one_pass=bound.proves(epsilon))
        is_settled = bound.proves(epsilon) or bound.refutes(epsilon)
        distance = min(abs(bound.upper - epsilon), abs(bound.lower - epsilon))
        if is_settled or distance > 2 * TOLERANCE * epsilon:  # refining moves neither end that far
            break
    return bound


def with_attained_lower(
    bound: Bound, event: Event, tolerance: float = TOLERANCE, *, in_one_pass: bool = False
) -> Bound:
    """Replace the lower end of a `worst_case_bound` by a loss that really occurs.

    Where no verdict hangs on it, an event of many parts may get it `in_one_pass`, without refining.
    """
    if is_exact(event):
        return bound
    if has_poisson_tries(event):
        tolerance = min(_POISSON_WIDENING * tolerance, max(tolerance, _POISSON_TOLERANCE))
    # These events are exact, so their lower ends are attained.
    real, *others = attained_options(event)
    best = _of_attained(real, bound.delta, tolerance, 0.0, in_one_pass=in_one_pass)
    for other in others:
        rival = _of_attained(other, bound.delta, tolerance, best.lower, in_one_pass=in_one_pass)
        if rival.lower > best.lower:
            real, best = other, rival
    steps = [step for step in bound.derivation if step.theorem != theorems.THRESHOLD_ATTACK]
    if best.lower:
        steps.append(Derivation(theorems.ATTAINED_CASE, {}, real))
        steps.append(_attack(best.lower, bound.delta))
    return replace(bound, lower=best.lower, exact_lower=best.exact_lower, derivation=tuple(steps))


def _of_attained(real: Event, delta: Fraction, tolerance: float, enough: float, *, in_one_pass: bool) -> Bound:
    """A bound on an exact event, of which only the lower end is wanted."""
    if in_one_pass and delta and size_of(real) > _MANY_PARTS and total_mu_squared(real) is None:
        from dpconf.accounting.loss_distribution import attained_lower
        from dpconf.accounting.pld.translate import NoPairError

        with suppress(NoPairError):
            lower = attained_lower(real, float(delta), tolerance, enough)
            return Bound(lower, math.inf, delta, Method.LOSS_DISTRIBUTION)
    return worst_case_bound(real, delta, tolerance, enough)


def worst_case_bound(
    event: Event, delta: Fraction, tolerance: float = TOLERANCE, enough: float = 0.0, *, pairs_suffice: bool = False
) -> Bound:
    """The proved upper end, not refined below `enough`.

    The lower end is attained only if the event `is_exact`. Otherwise it shows how far refining could lower the upper
    end, and is 0 where that is not known. A search that has seen Rényi DP lose says that `pairs_suffice`.
    """
    return _least_bound(event, delta, tolerance, enough, pairs_suffice=pairs_suffice, is_estimate=False)


def merged_bound(
    event: Event, delta: Fraction, tolerance: float = TOLERANCE, enough: float = 0.0, *, pairs_suffice: bool = False
) -> Bound:
    """A `worst_case_bound` with the stages of noise schedules merged. Its lower end is not attained."""
    merged = with_merged_stages(event, tolerance)
    return worst_case_bound(merged, delta, tolerance, enough, pairs_suffice=pairs_suffice)


def estimated_bound(
    event: Event, delta: Fraction, tolerance: float, enough: float = 0.0, *, pairs_suffice: bool = False
) -> Bound:
    """About the `worst_case_bound`, several times as quickly. It proves nothing, and serves to rank candidates."""
    return _least_bound(event, delta, tolerance, enough, pairs_suffice=pairs_suffice, is_estimate=True)


def _least_bound(
    event: Event, delta: Fraction, tolerance: float, enough: float, *, pairs_suffice: bool, is_estimate: bool
) -> Bound:
    """The least upper end that any method gives."""
    mu_squared = total_mu_squared(event)
    if mu_squared is not None:
        return _gaussian(mu_squared, delta) if mu_squared else Bound(0.0, 0.0, delta, Method.NOTHING_RELEASED)
    plain = _basic(event, delta)
    if delta == 0 or plain.upper <= enough:
        return plain
    readings = each_reading(event)
    if len(readings) > 1:
        bound_of = estimated_bound if is_estimate else worst_case_bound
        each = (bound_of(one, delta, tolerance, enough, pairs_suffice=pairs_suffice) for one in readings)
        return max(each, key=_upper_end)
    match list(terms(event).items()):
        case [(Laplace(epsilon), 1)]:
            return _laplace(epsilon, delta)
    if is_renyi_only(event):
        return min(plain, renyi_bound(event, delta), key=_upper_end)

    by_pairs = _loss_distribution(event, delta, tolerance, enough, is_estimate=is_estimate)
    best = min(plain, by_pairs, key=_upper_end)
    is_wide = by_pairs.upper > by_pairs.lower * (1 + tolerance)
    may_lose = math.isinf(by_pairs.upper) or (not pairs_suffice and (is_wide or renyi_may_beat_pair(event)))
    if by_pairs.upper > enough and may_lose and _renyi_is_near(event, best):
        best = min(best, renyi_bound(event, delta), key=_upper_end)
    return _with_lower(best, by_pairs.lower, event)


def checkable_bound(
    event: Event, delta: Fraction, tolerance: float = TOLERANCE, enough: float = 0.0, *, pairs_suffice: bool = False
) -> Bound:
    """A `merged_bound` with room for an independent numerical method to prove it too."""
    usable_delta = delta * (1 - _DELTA_MARGIN) if is_on_plateau(event, delta, _DELTA_MARGIN) else delta
    bound = replace(merged_bound(event, usable_delta, tolerance, enough, pairs_suffice=pairs_suffice), delta=delta)
    if bound.is_closed_form:
        return bound
    roomy = replace(bound, upper=bound.upper * (1 + CHECKING_MARGIN))
    return min(_with_lower(_basic(event, delta), bound.lower, event), roomy, key=_upper_end)


def _renyi_is_near(event: Event, best: Bound) -> bool:
    """False where a thinned event shows that Rényi DP, which is slow for many parts, falls short. It only steers."""
    small = thinned(event)
    return small is event or not renyi_bound(small, best.delta).upper > _THINNING_ERROR * best.upper


def _upper_end(bound: Bound) -> float:
    return bound.upper


def _with_lower(bound: Bound, lower: float, event: Event) -> Bound:
    """The bound with the lower end of the event's dominating pairs.

    Another method can prove less than that, if it knows more of an event that is only bounded. Then it says nothing.
    """
    is_beaten = lower > bound.upper and not is_exact(event)
    return replace(bound, lower=0.0 if is_beaten else lower, exact_lower=None)


def _attack(lower: float, delta: Fraction) -> Derivation[Figure]:
    """The step of a proof that shows a lower end."""
    return Derivation(theorems.THRESHOLD_ATTACK, {"δ": delta}, Figure("ε", "≥", lower))


def _gaussian(mu_squared: Fraction, delta: Fraction) -> Bound:
    """One Gaussian with μ > 0 (theorem `analytic-gaussian`)."""
    lower, upper = gaussian.epsilon(math.sqrt(mu_squared), float(delta))
    mu = Root(mu_squared)
    steps = (
        Derivation(theorems.GAUSSIAN_COMPOSITION, {"μ²": mu_squared}, Figure("μ", "=", mu)),
        Derivation(theorems.ANALYTIC_GAUSSIAN, {"μ": mu, "δ": delta}, Figure("ε", "≤", upper)),
    )
    return Bound(lower, upper, delta, Method.ANALYTIC_GAUSSIAN, steps)


def _laplace(pure: Fraction, delta: Fraction) -> Bound:
    """One Laplace value has ε = ε₀ + 2·ln(1 − δ), or 0 (theorem `laplace-curve`). Both ends are rounded outwards."""
    saving = Fraction(-2 * math.log1p(-float(delta)))
    error = (pure + saving / (1 - delta)) * _ROUNDING  # the logarithm magnifies the error in δ by 1/(1 − δ)
    lower = max(Fraction(0), pure - saving - error)
    upper = max(Fraction(0), pure - saving + error)
    step = Derivation(theorems.LAPLACE_CURVE, {"ε₀": pure, "δ": delta}, Figure("ε", "≤", upper))
    return Bound(float_down(lower), float_up(upper), delta, Method.ANALYTIC_LAPLACE, (step,), lower, upper)


def _basic(event: Event, delta: Fraction) -> Bound:
    """Theorem `basic-composition`. It gives the largest loss: the exact ε at δ = 0, and an upper end elsewhere."""
    method = Method.BASIC_COMPOSITION
    high = basic.guarantee(event)
    if high is None or high.delta > delta:
        unlimited = Derivation(theorems.BASIC_COMPOSITION, {"δ": delta}, Figure("ε", "≤", math.inf))
        return Bound(math.inf if delta == 0 else 0.0, math.inf, delta, method, (unlimited,))
    low = basic.guarantee(event, round_down=True) if delta == 0 else None
    lower = low.epsilon if low else Fraction(0)
    step = Derivation(theorems.BASIC_COMPOSITION, {"δ": high.delta}, Figure("ε", "≤", high.epsilon))
    return Bound(float_down(lower), float_up(high.epsilon), delta, method, (step,), lower, high.epsilon)


def _loss_distribution(event: Event, delta: Fraction, tolerance: float, enough: float, *, is_estimate: bool) -> Bound:
    """The bracket of the event's dominating pairs, for δ > 0. It says nothing if a part has no pair."""
    from dpconf.accounting.loss_distribution import estimated_bracket, event_bracket
    from dpconf.accounting.pld.translate import NoPairError

    bracket_of = estimated_bracket if is_estimate else event_bracket
    try:
        (lower, upper), pairs = bracket_of(event, float(delta), tolerance, enough)
    except NoPairError:
        return Bound(0.0, math.inf, delta, Method.LOSS_DISTRIBUTION)
    added: Inputs = {"losses": sum(count for _, count in pairs), "distinct laws": len(pairs)}
    steps: tuple[Derivation[Figure | None], ...] = (
        Derivation(theorems.DOMINATING_COMPOSITION, added, None),
        Derivation(theorems.CONNECT_THE_DOTS, {"δ": delta}, Figure("ε", "≤", upper)),
        _attack(lower, delta),
    )
    if has_renyi_only_part(event):
        steps = (Derivation(theorems.PAIR_FROM_RENYI, {}, None), *steps)
    if has_lone_selection(event):
        steps = (Derivation(theorems.BEST_OF_PROFILE, {}, None), *steps)
    return Bound(lower, upper, delta, Method.LOSS_DISTRIBUTION, steps)


@lru_cache(maxsize=16)  # a search ends on the very event that is then reported
def renyi_bound(event: Event, delta: Fraction) -> Bound:
    """An upper end alone: the ε that Rényi DP gives at about the best order, rounded up."""
    from dpconf.accounting import renyi

    epsilon, order, divergence = renyi.least_bound(event, delta)
    steps = (
        Derivation(theorems.RENYI_COMPOSITION, {"α": order}, Figure("r", "≤", divergence)),
        Derivation(
            theorems.RENYI_CONVERSION, {"α": order, "δ": delta, "δ₀": basic.failure(event)}, Figure("ε", "≤", epsilon)
        ),
    )
    return Bound(0.0, epsilon, delta, Method.RENYI, steps)
