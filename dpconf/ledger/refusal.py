"""Why a ledger turns spending down."""

from dpconf.errors import BudgetExceeded, Problem, RefusedError
from dpconf.ledger.book import Ledger
from dpconf.numbers import show, show_up


def require_same_unit(ledger: Ledger, unit: str | None, neighbors: str | None) -> None:
    total = ledger.total
    if (unit and total.unit and unit.casefold() != total.unit.casefold()) or (
        neighbors and total.neighbors not in (None, neighbors)
    ):
        message = (
            f"the ledger protects each {total.unit or 'unit'} under {total.neighbors}, and this spending each "
            f"{unit or 'unit'} under {neighbors}, so the losses do not add"
        )
        raise RefusedError(Problem(message, "Use the ledger's unit and neighbours.", file=ledger.name))


def refusal(before: Ledger, after: Ledger, why: str = "") -> BudgetExceeded:
    total = before.total.filter
    budget = f"ε = {show(total.epsilon)} at δ = {show(total.delta)}"
    if not before.is_covered:
        message, fix = f"the total of {budget} is already overspent", "dpconf ledger lists what was recorded."
    elif before.committed:
        message = f"the total of {budget} is committed to one plan, which has no such run left"
        fix = "Publish the earlier output again. Only planned runs can follow, with their noise and bounds unchanged."
    else:
        spent = f"ε = {show_up(before.spent, 4)} is spent" if before.entries else "nothing is spent yet"
        if before.filter.room(after.costs).delta < 0:
            more = f"this would take more δ than the {show(before.filter.spare_delta)} that releases may use"
        else:
            more = f"this would make it {show_up(after.spent, 4)}"
            if after.spent <= total.epsilon and not why:
                more += ", too close for accounting that lets releases depend on earlier answers"
        message, fix = f"{why or f'the total of {budget} does not cover this'}: {spent}, and {more}", ""
    return BudgetExceeded(Problem(message, fix or "Publish the earlier output again, or add noise.", file=before.name))
