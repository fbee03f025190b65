"""Rules on accuracy that is left on the table."""

import math
from collections.abc import Iterator

from dpconf.accounting.calibrate import ROUGH
from dpconf.audit.result import Audit
from dpconf.audit.rules.base import Hit, limit_key, rule
from dpconf.audit.verdict import Verdict
from dpconf.config.kinds.sum import SumKind
from dpconf.solve.rescale import swappable, with_family
from dpconf.solve.sketch import sketched_event
from dpconf.support.numbers import show, show_up

_SPENT, _CHEAPER = 0.8, 0.85


@rule("budget-unspent", "note")
def budget_unspent(audit: Audit) -> Iterator[Hit]:
    """Part of the budget is left unspent.

    The releases use under 80% of the claimed ε, so either the claim or the noise could be lower.
    """
    if (
        audit.verdict is Verdict.HOLDS
        and (used := audit.loss.upper / audit.limit.value) < _SPENT
        and not audit.observed
    ):
        fix = (
            f"Claim {audit.limit.symbol} = {show_up(audit.loss.upper, 3)}, or leave the noise out and run dpconf solve."
        )
        yield Hit(f"only {used:.0%} of the claimed {audit.limit.symbol} is spent", fix, limit_key(audit))


@rule("better-mechanism", "note")
def better_mechanism(audit: Audit) -> Iterator[Hit]:
    """Another mechanism would do better.

    Swapping between Laplace and Gaussian noise of the same variance would lower the plan's ε by 15% or more.
    """
    limit = audit.limit
    upper = audit.loss.upper
    for pure, title in (
        ((True, "Laplace"), (False, "Gaussian")) if limit.delta_for_epsilon and 0 < upper < math.inf else ()
    ):
        if changed := [leaf for leaf in audit.plan.leaves if swappable(leaf, pure=pure)]:
            swapped = with_family(audit.plan, pure=pure)
            if limit.estimated(sketched_event(swapped), ROUGH) > (1 + _CHEAPER) / 2 * upper:  # which is quick to see
                continue
            other = limit.proved(swapped.event, ROUGH).upper
            if other < _CHEAPER * upper:
                where = f"'{changed[0].name}'" + (f" and {len(changed) - 1:,} more" if changed[1:] else "")
                losses = f"{limit.symbol} = {show_up(other, 3)}, not {show_up(upper, 3)}"
                message = f"{title} noise on {where} gives the same RMSE at {losses}"
                yield Hit(message, "Leave out the mechanism and the noise, and run dpconf solve.", changed[0])


@rule("sum-shifted", "note")
def sum_shifted(audit: Audit) -> Iterator[Hit]:
    """A sum is not the plain sum.

    It has a center and noise of its own, so the center is subtracted from each value and never added back.
    """
    for release in audit.plan.leaves:
        kind = release.kind
        if not isinstance(kind, SumKind) or not kind.keys.center or kind.source_name or not kind.estimator:
            continue
        center = show(kind.keys.center)
        fix = (
            f"Add {center} times a count of the same rows. Or, if no ledger holds the config to this noise, "
            "remove the noise and run dpconf solve, which sets center to 0."
        )
        yield Hit(f"'{release.name}' publishes the {kind.estimator.measure}, not the plain sum", fix, release)
