"""Keep a slip from starting a second budget for the same people."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from dpconf.config.source import read_source
from dpconf.errors import InputError, Problem, RefusedError
from dpconf.ledger.store import ledger_beside, read_ledger
from dpconf.plan.jobs import jobs_of
from dpconf.plan.load import load_plan
from dpconf.plan.model import Plan


def _spenders(ledger: Path, names: set[str]) -> Iterator[Path]:
    """The configs that have run releases of these names."""
    sources = {entry.source for entry in read_ledger(ledger).entries if entry.name in names}
    return (ledger.resolve().parent / source for source in sources if source.lower().endswith((".yaml", ".yml")))


def _descends(plan: Plan, former: Path) -> bool:
    """Whether the config seems to be this earlier one, renamed or copied."""
    if Path(plan.source.name).resolve().stem.startswith(former.stem):
        return True
    try:
        return load_plan(read_source(former)).header.dataset == plan.header.dataset
    except InputError:  # it is gone, or cannot tell
        return True


def require_no_other(plan: Plan, new: Path) -> None:
    """Refuse a new ledger if one nearby has runs of this config, or of one that it was copied or renamed from."""
    config, names = Path(plan.source.name).resolve(), {job.name for job in jobs_of(plan)}
    is_default = new.resolve() == ledger_beside(config).resolve()
    for other in sorted({*new.parent.glob("*.ledger"), *Path(plan.source.name).parent.glob("*.ledger")}):
        # Ledgers that differ in a date or a number alone are a series, kept apart on purpose.
        if not is_default and re.sub(r"\d+", "0", other.stem) == re.sub(r"\d+", "0", new.stem):
            continue
        if any(_descends(plan, former) for former in _spenders(other, names)):
            start = config.name if is_default else f"{new} --epsilon … --delta … --unit …"
            fix = (
                f"For the same people, pass --ledger {shlex.quote(str(other))}. "
                f"For other people, start the ledger first: dpconf ledger --init {start}"
            )
            message = f"this would start a fresh budget, but {other} already has runs of these releases"
            raise RefusedError(Problem(message, fix, file=str(new)))
