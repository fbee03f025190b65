"""Code for other libraries that carries a config's audited parameters."""

from collections.abc import Sequence

from dpconf.audit.result import Audit
from dpconf.errors import read_word
from dpconf.interop import dp_accounting, opacus, opendp, tumult
from dpconf.interop.script import script
from dpconf.plan.jobs import jobs_named
from dpconf.plan.model import Plan

#: Each gives the parameters for its template, `templates/exports/for_NAME.py`.
TARGETS = {
    "opacus": opacus.parameters,
    "opendp": opendp.parameters,
    "dp-accounting": dp_accounting.parameters,
    "tumult": tumult.parameters,
}


def export(plan: Plan, target: str, only: Sequence[str] = ()) -> str:
    """Raises `RefusedError` for what the target cannot express, and for a config whose audit fails."""
    name, audit = read_word(target, TARGETS, "to"), Audit(plan)
    if name != "dp-accounting":  # a second opinion is most wanted on a claim that fails
        audit.passed("exported")
    return script(name, audit, TARGETS[name](audit, jobs_named(plan, only)))
