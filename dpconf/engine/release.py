"""Publish a plan's tables: check everything, draw the answers, and hand them over once the spending is recorded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple

from dpconf.audit.result import Audit
from dpconf.audit.run import audit_plan
from dpconf.config.deidentified import needing_ids
from dpconf.config.jobs import Job, check_job, jobs_named
from dpconf.config.kinds.statistic import unbounded_units
from dpconf.config.plan import Plan
from dpconf.engine.draws import PrivateDraw, private_draw
from dpconf.engine.file_check import Inspection, wrong_file
from dpconf.engine.labels import GroupLabels
from dpconf.engine.program import Leaf, Program
from dpconf.engine.size_warning import size_warning
from dpconf.engine.table import Data, opened
from dpconf.ledger.charge import Charge, Occasion
from dpconf.ledger.interrupts import Interrupts
from dpconf.ledger.keeper import Keeper
from dpconf.ledger.sources import leave_referral
from dpconf.ledger.tries import SKIPPED, attempt
from dpconf.support.arrays import Floats
from dpconf.support.errors import InputError, Problem, bad

#: An answer's labels, its value, and the ends of its 95% interval where it has one.
PrivateAnswer = tuple[tuple[str, ...], float | str, float | None, float | None]


@dataclass(frozen=True)
class PrivateTable:
    leaf: Leaf
    answers: list[PrivateAnswer]


@dataclass(frozen=True)
class Publication:
    audit: Audit
    tables: list[PrivateTable]
    #: The column that said whose each row is.
    unit_column: str | None
    #: None if no ledger was kept.
    charge: Charge | None
    #: "passed", or why it did not run; None if the config has no file check.
    file_check: str | None = None
    #: What the config leaves in doubt, and where noisy answers are far from what the public size suggests.
    warnings: tuple[str, ...] = ()


class _Drawn(NamedTuple):
    #: What messages call the data.
    name: str
    unit_column: str | None
    #: What the file check found wrong. No table is drawn then.
    faults: list[Problem]
    tables: list[PrivateTable]
    warnings: tuple[str, ...] = ()


def _require_day(job: Job, occasion: Occasion) -> None:
    """Today's period is not over, and a run for it would spend its budget on a part of its rows."""
    if not (dating := job.dating):
        return
    if not occasion.is_dated:
        fix = f"Give any day of the {dating.cycle.noun} to release, such as {dating.latest_whole_day}."
        raise bad("date", f"is missing, and '{job.name}' takes its rows by {dating.column}", fix)
    if not date(2, 1, 1) < occasion.day < date(9998, 1, 1):
        raise bad("date", f"{occasion.day} is out of range")
    if dating.first is not None and dating.number_on(occasion.day) < dating.first:
        message = f"is before the first {dating.cycle.noun} of '{job.name}', {dating.cycle.label(dating.first)}"
        raise bad("date", message, "Give a later day, or name the other releases with --only.")


def _program(plan: Plan, due: Sequence[tuple[Job, int]], occasion: Occasion) -> Program:
    program = Program()
    for job, done in due:
        _require_day(job, occasion)
        program.include_job(job, done, occasion.day)
    without_ids = needing_ids(plan, tuple(job.release for job, _ in due))
    if problems := [*program.problems, *unbounded_units(plan), *without_ids]:
        raise InputError(*dict.fromkeys(problems)).in_file(plan.source.name)
    return program


def _ends(ends: Floats) -> list[float | None]:
    """None where the interval has no end, as for a ratio whose denominator may be 0."""
    return [end if math.isfinite(end) else None for end in ends.tolist()]


def _published(leaf: Leaf, draw: PrivateDraw) -> PrivateTable:
    post = leaf.post
    parts = [part[None] for part in draw.parts]
    found = post.values(parts)
    values = found[0].tolist()
    interval = post.interval(parts, found)
    lows, highs = [_ends(end[0]) for end in interval] if interval else [[None] * len(values)] * 2
    places = {answer: place for place, answer in enumerate(post.answers(draw.groups).tolist())}
    query = leaf.query
    index = GroupLabels(query.groups, query.keys_of(draw.groups)) if query.groups.columns else None
    named = ((labels, places[answer]) for answer, labels in post.named(list(places), index))
    shown = sorted(named, key=lambda answer: values[answer[1]]) if post.is_ranking else named
    return PrivateTable(leaf, [(labels, post.published(values[n]), lows[n], highs[n]) for labels, n in shown])


def _drawn(
    plan: Plan,
    due: Sequence[tuple[Job, int]],
    occasion: Occasion,
    data: Data,
    charged: Charge | None,
    tell: Callable[[str], None],
) -> _Drawn:
    """A check that is due shares the tables' one pass over the data, and its noise is drawn before theirs."""
    header = plan.header
    check = next((job.release for job, _ in due if job.release.kind.is_file_check), None)
    runs = [(job, done) for job, done in due if job.release is not check]
    program = _program(plan, runs, occasion)
    leaves = list(program.leaves)
    inspection = Inspection(check, tuple(job.release for job, _ in runs), program) if check else None
    tell("reading the data")
    with opened(data, header, program) as table:
        unit_column = table.reading.unit_column
        if charged:
            # It may refuse, which must not wait for the rows.
            charged.with_unit_column(unit_column, table.reading.source.names)
        table.fill(program)
    tell("drawing the noise")
    if inspection and (faults := inspection.problems(unit_column, table.reading.doubted_dates)):
        return _Drawn(table.reading.name, unit_column, faults, [])
    draws = [(leaf, private_draw(leaf.query)) for leaf in leaves]
    size = header.dataset.size
    warnings = [size_warning(leaf, draw.parts, size) for leaf, draw in draws] if size and not check else []
    tables = [_published(shown, draw) for leaf, draw in draws for shown in leaf.with_reusers]
    for leaf in leaves:
        leaf.query.clear()  # neither an exact total nor a hidden key goes further
    return _Drawn(table.reading.name, unit_column, [], tables, (*table.reading.warnings, *filter(None, warnings)))


class Publisher:
    """Making one checks all that needs neither the ledger nor the data."""

    def __init__(self, plan: Plan, only: Sequence[str], occasion: Occasion) -> None:
        self._plan = plan
        self._occasion = occasion
        self._audit = audit_plan(plan).require_passed("released")
        self._jobs = jobs_named(plan, only)
        _program(plan, [(job, 0) for job in self._jobs], occasion)

    def _publication(self, drawn: _Drawn, charged: Charge | None, unchecked: str | None) -> Publication:
        outcome = (unchecked or "passed") if self._plan.file_check else None
        return Publication(self._audit, drawn.tables, drawn.unit_column, charged, outcome, drawn.warnings)

    def _unrecorded(self, data: Data, tell: Callable[[str], None]) -> Publication:
        check = None if self._occasion.skip_check else check_job(self._plan)
        due = [(job, 0) for job in (check, *self._jobs) if job]
        drawn = _drawn(self._plan, due, self._occasion, data, None, tell)
        if drawn.faults:
            raise wrong_file(drawn.name, drawn.faults, None)
        return self._publication(drawn, None, None if check else SKIPPED)

    def release(
        self, data: Data, keeper: Keeper | None, interrupts: Interrupts, tell: Callable[[str], None] = lambda _: None
    ) -> Publication:
        """The spending is recorded last, so a stop before then costs nothing. From then on `interrupts` are held.

        Raises `WrongFileError` if the file check fails, once that try is recorded.
        `tell` hears which stage has begun, and nothing about the data.
        """
        plan = self._plan
        if keeper is None:
            return self._unrecorded(data, tell)
        with keeper.opened(lambda: tell("waiting for the ledger")) as ledger:
            planned = attempt(plan, self._jobs, keeper.path, ledger, self._occasion)
            drawn = _drawn(plan, planned.whole.due, self._occasion, data, planned.whole, tell)
            charged = planned.failed if drawn.faults else planned.whole
            assert charged, "only a check that was charged for can fail"
            charged = charged.with_unit_column(drawn.unit_column)
            tell("recording the spending")
            interrupts.hold()
            keeper.append(charged.records)
        leave_referral(Path(plan.source.name), keeper.path)
        if drawn.faults:
            raise wrong_file(drawn.name, drawn.faults, planned)
        return self._publication(drawn, charged, planned.unchecked)
