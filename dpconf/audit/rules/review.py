"""Rules on a config against its baseline, and on what really ran."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dpconf.audit.rules.base import DELTA_KEY, EPSILON_KEY, NEIGHBORS_KEY, UNIT_KEY, Hit, rule
from dpconf.audit.units import covers
from dpconf.numbers import show

if TYPE_CHECKING:
    from dpconf.audit.result import Audit

_WEAKER_RELATIONS = {
    "add-remove": "whether a unit takes part at all is no longer hidden",
    "replace": "swapping a unit's data for other data may now cost twice the ε",
}


@rule("loss-increased", "warning")
def loss_increased(audit: "Audit") -> Iterator[Hit]:
    """The loss is higher than the baseline's.

    Both configs are accounted at the larger of their two δ. Each cause is a finding of its own, so a waiver for one
    release covers no other.
    """
    if (change := audit.change) and change.rose:
        fix, causes = "Restore it or add noise, unless the increase is intended.", [c for c in change.causes if c.rose]
        yield from (Hit(f"{change.summary}: {cause.text}", fix, cause.release or EPSILON_KEY) for cause in causes)
        if not causes:
            yield Hit(change.summary, fix, EPSILON_KEY)


@rule("claim-weakened", "warning")
def claim_weakened(audit: "Audit") -> Iterator[Hit]:
    """The claim promises less than the baseline's.

    A narrower unit or another neighbour relation can lower ε and still protect less. A unit counts as weaker unless
    its name shows that it covers at least as much.
    """
    if not audit.change:
        return
    old, new, fix = audit.change.baseline.header.privacy, audit.claim, "Restore it, unless that is intended."
    if not covers(new.unit, old.unit):
        yield Hit(f"the unit changed from '{old.unit}' to '{new.unit}', so the two ε do not compare", fix, UNIT_KEY)
    if old.neighbors != new.neighbors and (effect := _WEAKER_RELATIONS.get(old.neighbors)):
        yield Hit(f"neighbours changed from {old.neighbors} to {new.neighbors}: {effect}", fix, NEIGHBORS_KEY)
    for symbol, key in (("ε", EPSILON_KEY), ("δ", DELTA_KEY)):
        if (now := getattr(new, key[1])) > (was := getattr(old, key[1])):
            yield Hit(f"the claimed {symbol} rose from {show(was)} to {show(now)}", fix, key)


@rule("ledger-overspent", "error", negotiable=False)
def ledger_overspent(audit: "Audit") -> Iterator[Hit]:
    """The ledger records more than its total covers.

    The config's own claim may hold, but the guarantee for everything released together is not established.
    """
    if (ledger := audit.ledger) and not ledger.is_covered:
        total = show(ledger.total.filter.epsilon)
        message = f"{ledger.name} records spending that its total of ε = {total} does not cover"
        yield Hit(message, "Release no more from this data, and correct the published guarantee.", EPSILON_KEY)


@rule("run-differs", "note")
def run_differs(audit: "Audit") -> Iterator[Hit]:
    """A training run differs from its plan.

    The verdict is about the observed run, not the config's figures.
    """
    for run in audit.observed:
        if run.differences:
            message = f"'{run.release.name}' ran with {'; '.join(run.differences)}"
            yield Hit(message, "Bring the config in line with what was run.", run.release)
