"""`dpconf release`."""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dpconf.cli import keeping
from dpconf.cli import options as o
from dpconf.cli.output import check_writable, emit, show, tell
from dpconf.cli.progress import progress_bar
from dpconf.support.errors import InputError, Problem, bad, read_word
from dpconf.support.words import ENGINES

if TYPE_CHECKING:
    from dpconf.engine.release import Publication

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
    from dpconf.support.files import set_aside, write_whole

    earlier = set_aside(path)
    write_whole(path, content)
    return f"Wrote {path}" + (f", and kept the earlier one as {earlier.name}" if earlier else "")


def _print(publication: "Publication", output_format: str, most_rows: int | None) -> None:
    from dpconf.report.publication import publication_json, publication_text, tables_csv

    if output_format == "text":
        show(*publication_text(publication, most_rows))
    else:
        emit((publication_json(publication) if output_format == "json" else tables_csv(publication.tables)).encode())


def _save(
    publication: "Publication", output: Path | None, ledger: Path | None, inputs: Sequence[Path]
) -> tuple[list[str], list[Problem]]:
    """What was written, and what could not be. Printing alone is never safe: a pipe's reader may drop it unnoticed."""
    from dpconf.report.publication import keep_copy

    written = list[str]()
    problems = list[Problem]()
    try:
        if output:
            written += (_write(*file) for file in _files(output, publication, inputs).items())
    except InputError as error:
        problems += error.problems
    except OSError as error:  # a folder that has become closed to us fails even a question about it
        problems.append(Problem(f"cannot write it: {error.strerror}", file=str(output)))
    except UnicodeEncodeError:
        problems.append(Problem("this system's file names cannot hold the name of a release", file=str(output)))
    try:
        if ledger and (problems or not output):
            written.append(f"Kept a copy in {keep_copy(publication, ledger)}")
    except InputError as error:
        problems += error.problems
    return written, problems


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
    engine: Annotated[str, o.choice("What runs the query. Default duckdb.", ENGINES, "--engine")] = "duckdb",
    ledger: Annotated[
        Path | None, o.option("The ledger. Default: the config's name with .ledger.", metavar="FILE")
    ] = None,
    no_ledger: Annotated[
        bool, typer.Option("--no-ledger", help="Record nothing; for data that is not private.")
    ] = False,
    push: keeping.Push = None,
    lasting_ledger: keeping.LastingLedger = False,
    same_units: Annotated[
        bool, typer.Option("--same-units", help="A unit column that is new to the ledger names the same units.")
    ] = False,
    skip_check: Annotated[
        bool, typer.Option("--skip-check", help="Release without the config's file check: the file is right.")
    ] = False,
) -> None:
    """Publish a config's tables from private data, and record what that spends.

    Exits 1 if the config's audit does not hold, the ledger's total does not cover the run, or the file check fails.
    Start the ledger first, with: dpconf ledger --init CONFIG
    """
    from dpconf.support.extras import require_extra

    require_extra("data", "dpconf release")
    from dpconf.config.load import load_plan
    from dpconf.config.source import read_source
    from dpconf.engine.release import Publisher
    from dpconf.engine.table import Data
    from dpconf.ledger.charge import Occasion
    from dpconf.ledger.interrupts import Interrupts
    from dpconf.report.publication import spending_text, tables_csv
    from dpconf.report.terminal import diagnostic, plain

    printed_format = read_word(output_format, _FORMATS, "format")
    table = Data.of(data, engine)
    plan = load_plan(read_source(config))
    if no_ledger and (ledger or push or lasting_ledger):
        raise bad("no_ledger", "cannot go with `ledger`, `push` or `lasting_ledger`", "Give one.")
    occasion = Occasion.read(date, again, same_units, skip_check)
    keeper = None if no_ledger else keeping.keeper_for(config, ledger, push, lasting_ledger)
    ledger = keeper.path if keeper else None
    inputs = [config, data, *filter(None, [ledger])]
    if output:
        _check_output(output, inputs)
    with progress_bar(f"Auditing {config.name}"):
        publisher = Publisher(plan, only or (), occasion)
    if keeper:
        keeping.require_started(keeper, plan)

    with Interrupts() as interrupts:
        with progress_bar(f"Releasing {config.name}") as progress:
            publication = publisher.release(table, keeper, interrupts, lambda stage: progress(stage, None))
        written, problems = _save(publication, output, ledger, inputs)
        if interrupts.pending and problems:
            _print(publication, printed_format, None)
        if interrupts.pending:
            tell(*map(plain, written))
    is_in_output = output is not None and not problems
    try:
        _print(publication, printed_format, _PREVIEW_ROWS if is_in_output else None)
    except InputError as error:
        problems += error.problems
        if not is_in_output:
            written.append(_write(config.with_suffix(".unprinted.csv"), tables_csv(publication.tables).encode()))
    finally:
        warnings = (diagnostic(str(data), "warning", "", warning, "") for warning in publication.warnings)
        tell(spending_text(publication), *map(plain, written), *warnings)
    if problems:
        raise InputError(*problems)
