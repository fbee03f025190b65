"""`dpconf release`."""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dpconf.cli import options as o
from dpconf.cli.output import check_writable, emit, show, tell
from dpconf.cli.progress import progress_bar
from dpconf.errors import InputError, Problem, bad, read_word

if TYPE_CHECKING:
    from dpconf.data.release import Publication

_FORMATS = ("text", "csv", "json")
_PREVIEW_ROWS = 12


def _check_output(output: Path, inputs: Sequence[Path]) -> None:
    """Before anything is spent."""
    if output.suffix.lower() not in (".csv", ".json", "") and not output.is_dir():
        raise bad("output", f"cannot tell the format of {output}", "End it in .csv or .json, or name a folder.")
    if any(output.resolve() == path.resolve() for path in inputs):
        raise bad("output", f"{output} is one of the inputs", "Choose another name.")
    check_writable(output / "table.csv" if output.is_dir() or not output.suffix else output)


def _files(output: Path, publication: "Publication", inputs: Sequence[Path]) -> dict[Path, bytes]:
    from dpconf.report.publication import publication_json, tables_csv

    if output.suffix and not output.is_dir():
        is_json = output.suffix.lower() == ".json"
        return {output: (publication_json(publication) if is_json else tables_csv(publication.tables)).encode()}
    files, taken = {}, {path.resolve() for path in inputs}
    for table in publication.tables:
        stem = re.sub(r"\W+", "-", table.leaf.name.lower()).strip("-")[:50] or "table"
        paths = (output / f"{stem}{f'-{number}' * (number > 1)}.csv" for number in count(1))
        path = next(path for path in paths if path not in files and path.resolve() not in taken)
        files[path] = tables_csv([table]).encode()
    return files


def _write(path: Path, content: bytes) -> str:
    """An earlier release cannot be made again, so it is never overwritten."""
    from dpconf.files import set_aside, write_whole

    earlier = set_aside(path)
    write_whole(path, content)
    return f"Wrote {path}" + (f", and kept the earlier one as {earlier.name}" if earlier else "")


def _print(publication: "Publication", output_format: str, most_rows: int | None) -> None:
    from dpconf.report.publication import publication_json, publication_text, tables_csv

    if output_format == "text":
        show(*publication_text(publication, most_rows))
    else:
        emit((publication_json(publication) if output_format == "json" else tables_csv(publication.tables)).encode())


def _deliver(publication: "Publication", output_format: str, output: Path | None, inputs: Sequence[Path]) -> None:
    """The budget is spent by now. So if writing fails the tables are printed whole, and if printing fails, written."""
    from dpconf.report.publication import spending_text, tables_csv
    from dpconf.report.terminal import plain

    written, problems = [], list[Problem]()
    try:
        written = [_write(*file) for file in _files(output, publication, inputs).items()] if output else []
    except InputError as error:
        problems += error.problems
    try:
        _print(publication, output_format, _PREVIEW_ROWS if written else None)
    except InputError as error:
        problems += error.problems
        rescue = inputs[0].with_suffix(".unprinted.csv")
        written = written or [_write(rescue, tables_csv(publication.tables).encode())]
    tell(spending_text(publication), *map(plain, written))
    if problems:
        raise InputError(*problems)


def release(
    config: o.Config,
    data: Annotated[Path, o.option("The private table, as CSV or Parquet.", metavar="FILE")],
    output: Annotated[
        Path | None, o.option("A .csv or .json file, or a folder for a CSV each.", "--output", "-o", metavar="PATH")
    ] = None,
    output_format: Annotated[str, o.choice("What to print. Default text.", _FORMATS, "--format")] = "text",
    only: Annotated[list[str] | None, o.option("Run just this release. Repeatable.", metavar="NAME")] = None,
    date: Annotated[
        str | None, o.option("The day that scheduled releases are for. Default today.", metavar="YYYY-MM-DD")
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Spend another run on a period that has had its own.")] = False,
    ledger: Annotated[
        Path | None, o.option("The ledger. Default: the config's name with .ledger.", metavar="FILE")
    ] = None,
    no_ledger: Annotated[
        bool, typer.Option("--no-ledger", help="Record nothing; for data that is not private.")
    ] = False,
) -> None:
    """Publish a config's tables from private data, and record what that spends.

    Exits 1 if the config's audit does not hold, or if the ledger's total does not cover the run.
    """
    from dpconf.extras import require_extra

    require_extra("data", "dpconf release")
    from dpconf.config.source import read_source
    from dpconf.data import release as releasing
    from dpconf.ledger.charge import Occasion
    from dpconf.ledger.store import ledger_beside
    from dpconf.plan.load import load_plan

    named, plan = read_word(output_format, _FORMATS, "format"), load_plan(read_source(config))
    if ledger and no_ledger:
        raise bad("no_ledger", "cannot go with `ledger`", "Give one.")
    occasion = Occasion.read(date, again)
    ledger = None if no_ledger else ledger or ledger_beside(config)
    inputs = [config, data, *filter(None, [ledger])]
    if output:
        _check_output(output, inputs)
    with progress_bar(f"Releasing {config.name}") as progress:
        publication = releasing.release(plan, data, ledger, only or (), occasion, lambda stage: progress(stage, None))
    _deliver(publication, named, output, inputs)
