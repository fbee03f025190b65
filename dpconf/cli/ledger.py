"""`dpconf ledger`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dpconf.cli import options as o
from dpconf.cli.output import emit, show
from dpconf.cli.progress import progress_bar
from dpconf.config import NEIGHBORS
from dpconf.errors import InputError, Problem, RefusedError, bad, read_word

if TYPE_CHECKING:
    from dpconf.accounting.filters import Cost
    from dpconf.ledger.book import Ledger
    from dpconf.ledger.records import Total

_CHANGE, _MOST_ROWS = "Start a ledger, or record another tool's spending", 30


def _locate(file: Path | None) -> tuple[Path, Path | None]:
    """The ledger, and the config if that is what was named."""
    from dpconf.ledger.store import ledger_beside

    if file is None:
        if len(found := sorted(Path().glob("*.ledger"))) != 1:
            raise InputError(Problem(f"this folder has {len(found)} ledgers", "Name a ledger, or its config."))
        return found[0], None
    return (ledger_beside(file), file) if file.suffix.lower() in (".yaml", ".yml") else (file, None)


def _claimed_total(config: Path) -> "Total":
    from dpconf.config.source import read_source
    from dpconf.ledger.records import Total
    from dpconf.plan.load import load_plan

    claim = load_plan(read_source(config)).header.privacy
    return Total.of(claim.epsilon, claim.delta, claim.unit, claim.neighbors)


def _new_total(epsilon: str | None, delta: str | None, unit: str | None, neighbors: str | None) -> "Total":
    from dpconf.ledger.records import Total
    from dpconf.numbers import DELTA, EPSILON

    if epsilon is None or delta is None or not (unit and unit.strip()):
        raise bad("init", "needs `epsilon`, `delta` and `unit`", "They are the guarantee for all spending together.")
    return Total.of(
        EPSILON.read(epsilon, "epsilon"), DELTA.read(delta, "delta"), unit.strip(), neighbors or "add-remove"
    )


def _declared_cost(epsilon: str | None, delta: str | None, rho: str | None) -> "Cost":
    from dpconf.accounting.filters import Cost
    from dpconf.numbers import DELTA, POSITIVE

    if (epsilon is None) == (rho is None):
        raise bad("record", "needs either `epsilon` or `rho`", "Give the other tool's guarantee, with its `delta`.")
    losses = POSITIVE.read_optional(epsilon, "epsilon"), POSITIVE.read_optional(rho, "rho")
    return Cost(*losses, DELTA.read(delta or 0, "delta"))


def _print(ledger: "Ledger", as_json: bool) -> None:
    from dpconf.report import ledger as shown
    from dpconf.report import terminal
    from dpconf.report.machine import dumps

    if as_json:
        emit(dumps(shown.ledger_json(ledger) | {"entries": shown.entries_json(ledger)}))
    else:
        entries = ("", terminal.table(shown.entries_table(ledger), _MOST_ROWS)) if ledger.entries else ()
        show(terminal.facts(shown.ledger_facts(ledger)), *entries)


def ledger(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="A ledger, or the config that it lies beside.", readable=False),
    ] = None,
    output_format: o.Format = "text",
    init: Annotated[
        bool, typer.Option("--init", help="Start a ledger with its own total, to share.", rich_help_panel=_CHANGE)
    ] = False,
    record: Annotated[
        str | None, o.option("Record a release that another tool made.", panel=_CHANGE, metavar="NAME")
    ] = None,
    epsilon: Annotated[str | None, o.option("The total's ε, or the release's.", panel=_CHANGE)] = None,
    delta: Annotated[str | None, o.option("The total's δ, or the release's.", panel=_CHANGE)] = None,
    rho: Annotated[str | None, o.option("The release's ρ of zCDP, instead of its ε.", panel=_CHANGE)] = None,
    unit: Annotated[str | None, o.option("Who is protected, such as person.", panel=_CHANGE, metavar="TEXT")] = None,
    neighbors: Annotated[
        str | None, o.choice("Default add-remove.", ("add-remove", "replace", "zero-out"), panel=_CHANGE)
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Record it even if it overspends.", rich_help_panel=_CHANGE)
    ] = False,
) -> None:
    """Show what is spent and what is left. Exits 1 if the total is overspent."""
    from dpconf.ledger import store
    from dpconf.ledger.book import Ledger
    from dpconf.ledger.records import Record, Spending
    from dpconf.ledger.refusal import refusal, require_same_unit

    as_json, (path, config) = o.wants_json(output_format), _locate(file)
    neighbors = neighbors and read_word(neighbors, NEIGHBORS, "neighbors")
    if init and (record is not None or rho):
        raise bad("init", "cannot go with `record` or `rho`", "Start the ledger first.")
    if not init and record is None:
        if any((epsilon, delta, rho, unit, neighbors, force)):
            raise bad("record", "is missing", "Say what the figures are for: `record` NAME, or `init`.")
        with progress_bar(f"Reading {path.name}"):
            is_new = config and not path.exists()
            after = Ledger(str(path), _claimed_total(config)) if config and is_new else store.read_ledger(path)
        _print(after, as_json)
        raise typer.Exit(not after.is_covered)

    with store.locked(path) as before:
        records: list[Record] = []
        if before and init:
            raise InputError(Problem("the ledger exists, and its total cannot change", file=str(path)))
        if before is None:
            if not (init or config):
                raise InputError(Problem("there is no such ledger", "Start it with --init.", file=str(path)))
            total = (
                _claimed_total(config)
                if config and not (init and epsilon)
                else _new_total(epsilon, delta, unit, neighbors)
            )
            before, records = Ledger(str(path), total), [total]
        entries = [] if record is None else [Spending(record, "another tool", _declared_cost(epsilon, delta, rho))]
        require_same_unit(before, unit and unit.strip(), neighbors)
        after = before.plus(entries)
        if not (after.is_covered or force):
            problem = refusal(before, after).problems[0]
            fix = "It was not recorded. If it has already been published, add --force."
            raise RefusedError(Problem(problem.message, fix, file=problem.file))
        store.append(path, [*records, *entries])
    _print(after, as_json)
    raise typer.Exit(not after.is_covered)
