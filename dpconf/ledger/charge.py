"""Which of a plan's jobs are due, and whether the ledger covers running each once."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from dpconf.accounting.filters import Cost
from dpconf.config.calendar import period_named
from dpconf.config.csv_header import name_key
from dpconf.config.fields import read_date
from dpconf.config.jobs import Job, jobs_of
from dpconf.config.plan import Plan
from dpconf.ledger.book import Ledger, meets
from dpconf.ledger.claim import within_own_claim
from dpconf.ledger.costs import Slots, remaining_costs, run_cost
from dpconf.ledger.records import FAILED, Commitment, Record, Spending
from dpconf.ledger.refusal import refusal, require_same_unit
from dpconf.ledger.sources import own_entries, source_name
from dpconf.support.errors import BudgetExceeded, Problem, RefusedError


@dataclass(frozen=True)
class Occasion:
    """The day that a run is for, and whether a period that has had its runs may have another."""

    day: date = field(default_factory=date.today)
    again: bool = False
    #: Whether the user vouches that a unit column which is new to the ledger names the same units.
    same_units: bool = False
    #: Whether the user vouches for the data file, so that its check is neither run nor charged.
    skip_check: bool = False
    #: Whether the user named the day.
    is_dated: bool = False

    @classmethod
    def read(cls, day: object, again: bool, same_units: bool, skip_check: bool = False) -> "Occasion":
        return cls(
            date.today() if day is None else read_date(day, "date"), again, same_units, skip_check, day is not None
        )


@dataclass(frozen=True)
class Charge:
    #: Each job that is to run, with the number of its earlier runs.
    due: list[tuple[Job, int]]
    #: The jobs that were asked for but do not run, each with the reason.
    skipped: dict[Job, str]
    #: What to add to the file, and the ledger once that is done.
    records: list[Record]
    after: Ledger
    #: The unit columns that this run may have; empty if any will do.
    unit_columns: list[str]

    def with_unit_column(self, column: str | None, header: Collection[str] = ()) -> "Charge":
        """The data file's header has the last word on the column, so it is checked and recorded apart."""
        if problem := _unit_column_problem(self.unit_columns, column, header):
            raise RefusedError(problem)
        records = [replace(r, unit_column=column or "") if isinstance(r, Spending) else r for r in self.records]
        return replace(self, records=records)


def _unit_columns(plan: Plan, ledger: Ledger, earlier: Sequence[Spending]) -> list[str]:
    """The column of the config's last run; or, for its first run, those of the other configs.

    A failed check does not settle the column, which may be the very thing that it found wrong.
    """
    committed = ledger.committed.header.dataset.unit_column if ledger.committed else None

    def column(entry: Spending) -> str | None:
        return committed if entry.unit_column is None and entry.job is not None else entry.unit_column

    if published := [entry for entry in earlier if entry.outcome != FAILED]:
        return list(filter(None, [column(published[-1])]))
    others = sorted(set(filter(None, (column(entry) for entry in ledger.entries if entry.outcome != FAILED))))
    # Another config's table may have one row for each unit, and need no column.
    return [*others, ""] if others and not plan.header.dataset.unit_column else others


def _unit_column_problem(known: Sequence[str], column: str | None, header: Collection[str] = ()) -> Problem | None:
    """Letter case is ignored, unless the data has a column of each spelling."""
    same = [name for name in known if name == column or not (name in header and column in header)]
    if not known or name_key(column or "") in map(name_key, same):
        return None
    earlier = " or ".join(f"'{name}'" for name in known if name)
    now = f"this one by '{column}'" if column else "this one takes each row for a unit"
    message = f"the ledger's earlier runs told units apart by the column {earlier}, and {now}, so the losses do not add"
    return Problem(message, "Use the same unit_column. If only its name differs, pass `same_units` once.")


def needs_commitment(plan: Plan, ledger: Ledger) -> bool:
    """Decided before anything is seen, since choosing the method later would itself be a leak."""
    if ledger.entries or ledger.committed:
        return False
    return not ledger.filter.admits(remaining_costs(plan, ledger, Counter())) and meets(plan, ledger.total.limit)


def _is_stray(job: Job, day: date, periods: Iterable[str]) -> bool:
    """Whether a day is so far from today and from the job's earlier periods that it is likely mistyped."""
    if not (period := period_named(job.every)):
        return False
    reach = 366 + math.ceil(period.days)
    if not (periods := list(periods)) or abs(day - date.today()).days <= reach:
        return False
    first, last = (date.fromordinal(min(max(day.toordinal() + by, 8), date.max.toordinal())) for by in (-reach, reach))
    return not any((job.period_on(first) or "") <= earlier <= (job.period_on(last) or "") for earlier in periods)


def _skipped(jobs: Sequence[Job], earlier: list[Spending], occasion: Occasion) -> dict[Job, str]:
    """While any job has planned runs left, only those run; and none runs more often than its schedule says."""
    done, in_period = Counter(entry.name for entry in earlier), Counter((entry.name, entry.period) for entry in earlier)
    finished = [job for job in jobs if not job.is_planned(done[job.name])]
    skipped = dict.fromkeys(finished if len(finished) < len(jobs) else (), "no planned run is left")
    for job in () if occasion.again else jobs:
        if (period := job.period_on(occasion.day)) and in_period[job.name, period] >= job.runs_a_period:
            skipped[job] = f"already released for {period}"
        elif job.dating and occasion.day > job.dating.latest_whole_day:
            skipped[job] = f"{period} is not over, so its rows are not all there"
        elif _is_stray(job, occasion.day, (period for name, period in in_period if name == job.name and period)):
            skipped[job] = f"{occasion.day} is over a year from today and from every earlier run"
    return skipped


def charge(
    plan: Plan, jobs: Sequence[Job], path: Path, ledger: Ledger, occasion: Occasion, check: Job | None = None
) -> Charge:
    """Raises `BudgetExceeded` if the total does not cover the jobs that are due, and `RefusedError` if none is.

    A `check` is charged before them.
    """
    claim = plan.header.privacy
    require_same_unit(ledger, claim.unit, claim.neighbors)
    records = list[Record]()
    if needs_commitment(plan, ledger):
        ledger = replace(ledger, committed=plan)
        records.append(Commitment(plan.source.text))

    earlier = own_entries(plan, ledger, path)
    done = Counter(entry.name for entry in earlier)
    skipped = _skipped(jobs, earlier, occasion)
    if not (due := [(job, done[job.name]) for job in jobs if job not in skipped]):
        reasons = "; ".join(f"'{job.name}': {reason}" for job, reason in list(skipped.items())[:5])
        fix = "Publish any earlier output again. --date runs another period, and --again spends a run on this one."
        raise RefusedError(Problem(f"nothing is due ({reasons})", fix, file=ledger.name))

    if check:
        due.insert(0, (check, done[check.name]))
    slots = Slots(ledger)
    stamp = ledger.labelled(Spending("", source_name(plan, path), Cost()), claim.unit, claim.neighbors)
    entries = []
    for job, count in due:
        cost = run_cost(job.run(count).once, plan, ledger)
        period = job.period_on(occasion.day)
        entries.append(replace(stamp, name=job.name, cost=cost, job=slots.take(job, count), period=period))
    after = ledger.plus(entries)
    if not (after.is_covered and all(entry.cost.is_bounded for entry in entries)):
        raise refusal(ledger, after)
    records += within_own_claim(plan, ledger, earlier, due, entries)
    return Charge(due, skipped, records, after, [] if occasion.same_units else _unit_columns(plan, ledger, earlier))


def obstacle(plan: Plan, ledger: Ledger) -> Problem | None:
    """Why the ledger would refuse the plan's next planned run, if it would."""
    jobs = jobs_of(plan.without_check)
    path = Path(ledger.name)
    done = Counter(entry.name for entry in own_entries(plan, ledger, path))
    if not any(job.is_planned(done[job.name]) for job in jobs):
        return None
    try:
        charged = charge(plan, jobs, path, ledger, Occasion(again=True))
    except BudgetExceeded as error:
        return error.problems[0]
    column = plan.header.dataset.unit_column
    if column and (problem := _unit_column_problem(charged.unit_columns, column)):
        return replace(problem, fix="Use the same unit_column. If only its name differs, release with --same-units.")
    return None
