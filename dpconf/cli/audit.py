"""`dpconf audit`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar, cast

import typer

from dpconf.cli import options as o
from dpconf.cli.output import as_text, emit, show, show_problems, tell, under_github
from dpconf.cli.progress import progress_bar
from dpconf.cli.simulate import run_simulation
from dpconf.errors import InputError, Problem, bad, read_word

if TYPE_CHECKING:
    from dpconf.audit.observed import History
    from dpconf.report.formats import Report

T = TypeVar("T")
_FORMATS = ("text", "markdown", "html", "json", "sarif")
_GATE = "The gate"


def _render(output_format: str, report: "Report") -> bytes:
    from dpconf.report.formats import DOCUMENTS

    if output_format == "text":
        from rich.console import Console

        from dpconf.report.terminal import audit_summaries, plain

        parts = [*audit_summaries(report.views), *(plain(str(problem)) for problem in report.problems)]
        return as_text(parts, Console(width=160, color_system=None)).encode(errors="replace")
    return DOCUMENTS[output_format](report).encode(errors="replace")


def _file_formats(outputs: Sequence[Path], inputs: Sequence[Path], named: str | None) -> dict[Path, str]:
    from dpconf.report.formats import ENDINGS

    formats = {}
    for path in outputs:
        if path.resolve() in {each.resolve() for each in inputs} or path.suffix.lower() in (".yaml", ".yml"):
            raise bad("output", f"a report at {path} could replace a config or another input", "Choose another name.")
        found = next((name for ending, name in ENDINGS.items() if path.name.lower().endswith(ending)), named)
        if found is None:
            raise bad(
                "output", f"cannot tell the format of {path}", f"End it in {', '.join(ENDINGS)}, or give `format`."
            )
        formats[path] = "sarif" if named == "sarif" and found == "json" and len(outputs) == 1 else found
    return formats


def _history_argument(argument: str) -> tuple[Path, str | None]:
    name, equals, file = argument.rpartition("=")
    return (Path(file), name) if equals and not Path(argument).exists() else (Path(argument), None)


def audit(
    configs: Annotated[
        list[Path], typer.Argument(metavar="CONFIG...", help="Configs, or folders of them.", readable=False)
    ],
    output_format: Annotated[str | None, o.choice("What to print. Default text.", _FORMATS, "--format")] = None,
    outputs: Annotated[
        list[Path] | None,
        o.option("Write a report: .md, .html, .json, .sarif or .txt. Repeatable.", "--output", "-o", metavar="FILE"),
    ] = None,
    templates: Annotated[Path | None, o.option("Templates that replace the built-in ones.", metavar="DIR")] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Prove the claim again, in exact arithmetic.", rich_help_panel=_GATE)
    ] = False,
    fail_on: Annotated[
        str, o.choice("The mildest finding that fails. Default error.", ("error", "warning", "note"), panel=_GATE)
    ] = "error",
    policy: Annotated[
        Path | None, o.option("An organisation's caps, severities and waivers.", panel=_GATE, metavar="FILE")
    ] = None,
    baseline: Annotated[
        Path | None, o.option("An earlier version of the config, to compare with.", panel=_GATE, metavar="FILE")
    ] = None,
    observed: Annotated[
        list[str] | None,
        o.option("A training run's JSON history; NAME=FILE if several releases train.", panel=_GATE, metavar="FILE"),
    ] = None,
    ledger: Annotated[Path | None, o.option("Add what this ledger records as spent.", metavar="FILE")] = None,
    data: Annotated[Path | None, o.option("Add errors measured on this table. Not private.", metavar="FILE")] = None,
    seed: o.Seed = None,
) -> None:
    """Recompute a config's privacy loss, and judge its claim.

    Exits 0 if every claim holds, 1 if one is refuted or a rule fails, 2 on bad input, and 3 if one is not established.
    """
    from dpconf.audit.finding import SEVERITIES, Severity
    from dpconf.audit.observed import read_history
    from dpconf.audit.policy import load_policy
    from dpconf.audit.result import BAD_INPUT, Audit, worst_exit_code
    from dpconf.audit.verification import require_checker
    from dpconf.config.discover import find_configs
    from dpconf.config.source import read_source
    from dpconf.extras import require_extra
    from dpconf.files import write_whole
    from dpconf.ledger.refusal import require_same_unit
    from dpconf.ledger.store import read_ledger
    from dpconf.plan.load import load_plan
    from dpconf.report.formats import Report
    from dpconf.report.terminal import audit_summaries, plain

    named, threshold = (
        output_format and read_word(output_format, _FORMATS, "format"),
        read_word(fail_on, SEVERITIES, "fail_on"),
    )
    problems, runs = list[Problem](), list(map(_history_argument, observed or ()))
    paths = find_configs(configs, problems)
    files = _file_formats(
        outputs or (), [*paths, *filter(None, (policy, baseline, ledger, data)), *(path for path, _ in runs)], named
    )
    for setting, given in {"baseline": baseline, "observed": observed, "data": data}.items():
        if given and len(paths) > 1:
            raise bad(setting, "goes with one config", "Audit the configs one by one.")
    if seed is not None and not data:
        raise bad("seed", "goes with `data`", "An audit without data draws no random numbers.")
    if data:
        require_extra("data", "audit --data")
    if verify:
        require_checker()
    if templates:
        from dpconf.report.documents import check_templates

        check_templates(templates)

    def attempt(read: Callable[[], T]) -> T | None:
        try:
            return read()
        except InputError as error:
            problems.extend(error.problems)
            return None

    earlier = len(problems)
    rules = attempt(lambda: load_policy(read_source(policy))) if policy else None
    former = attempt(lambda: load_plan(read_source(baseline))) if baseline else None
    histories: list[History] = attempt(lambda: [read_history(*run) for run in runs]) or []
    spent = attempt(lambda: read_ledger(ledger)) if ledger else None

    def audit_file(number: int, path: Path) -> Audit:
        progress(path.name, number / len(paths) if number else None)
        plan = load_plan(read_source(path))
        if spent:
            require_same_unit(spent, plan.header.privacy.unit, plan.header.privacy.neighbors)
        return Audit(
            plan,
            policy=rules,
            baseline=former,
            histories=histories,
            ledger=spent,
            simulation=run_simulation(plan, data, progress, seed) if data else None,
            fail_on=cast(Severity, threshold),
            verify=verify,
            progress=lambda label, share: progress(f"verifying {path.name}, {label}", share),
        )

    # A format that only served to say what a file should hold is not printed as well.
    printed = None if named == "text" or (named in files.values() and named != "json") else named
    with progress_bar("Auditing") as progress:
        # Without the policy, baseline or history that was asked for, a verdict would mislead.
        audits = [attempt(partial(audit_file, *each)) for each in enumerate(paths)] if len(problems) == earlier else []
        report = Report([*filter(None, audits)], problems, templates)
        progress("writing the report", None)
        documents = {name: _render(name, report) for name in {*files.values(), printed} if name}
    show_problems(problems)
    if printed:
        emit(documents[printed])
    else:
        show(*audit_summaries(report.views))
    # Files are written even after bad input, so that a stale report cannot stand in for this one.
    for path, file_format in files.items():
        write_whole(path, documents[file_format])
        tell(plain(f"Wrote {path}"))
    if under_github():
        from dpconf.cli.github import publish

        publish(report)
    raise typer.Exit(worst_exit_code([result.exit_code for result in report.audits] + [BAD_INPUT] * bool(problems)))
