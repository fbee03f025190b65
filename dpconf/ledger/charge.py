"""Which of a plan's jobs are due, and whether the ledger covers running each once."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from pathlib import Path

from dpconf.accounting.accountant import bound_for_claim, worst_case_bound
from dpconf.accounting.events import Event
from dpconf.accounting.filters import Cost, cost_of
from dpconf.config.fields import read_date
from dpconf.errors import BudgetExceeded, Problem, RefusedError
from dpconf.ledger.book import Ledger
from dpconf.ledger.records import Commitment, Record, Spending, Total, as_stored
from dpconf.ledger.refusal import refusal, require_same_unit
from dpconf.numbers import round_up
from dpconf.plan.calendar import period_named
from dpconf.plan.jobs import Job, jobs_of
from dpconf.plan.model import Plan


@dataclass(frozen=True)
class Occasion:
    """The day that a run is for, and whether a period that has had its runs may have another."""

    day: date = field(default_factory=date.today)
    again: bool = False

    @classmethod
    def read(cls, day: object, again: bool) -> "Occasion":
        return cls(again=again) if day is None else cls(read_date(day, "date"), again)


@dataclass(frozen=True)
class Charge:
    #: Each job that is to run, with the number of its earlier runs.
    due: list[tuple[Job, int]]
    #: The jobs that were asked for but do not run, each with the reason.
    skipped: dict[Job, str]
    #: What to add to the file, and the ledger once that is done.
    records: list[Record]
    after: Ledger


def _cost(event: Event, plan: Plan, ledger: Ledger) -> Cost:
    cost = cost_of(event)
    if cost.epsilon is None and not ledger.total.filter.order:
        # A filter that adds ε needs one, so each planned run takes an even part of the claimed δ.
        delta = plan.header.privacy.delta / sum(job.runs for job in jobs_of(plan))
        if (upper := worst_case_bound(event, delta).upper) < float("inf"):
            return Cost(round_up(upper), None, delta)
    return cost


def _remaining(plan: Plan, ledger: Ledger, done: Counter[str]) -> Counter[Cost]:
    """The costs of the plan's runs that are still to come. A stream counts with its whole life."""
    costs = Counter[Cost]()
    for job in jobs_of(plan):
        if job.is_endless:
            costs[cost_of(job.release.once)] += job.runs
        elif job.is_planned(done[job.name]):
            costs[_cost(job.release.once, plan, ledger)] += job.runs - done[job.name]
    return costs


def _needs_commitment(plan: Plan, ledger: Ledger) -> bool:
    """Decided before anything is seen, since choosing the method later would itself be a leak."""
    if ledger.entries or ledger.committed:
        return False
    costs, total = _remaining(plan, ledger, Counter()), ledger.filter
    return not total.admits(costs) and bound_for_claim(plan.event, total.epsilon, total.delta).proves(total.epsilon)


class _Slots:
    """The committed plan's remaining runs. A release may take one that has the very same loss."""

    def __init__(self, ledger: Ledger) -> None:
        self._jobs, self._done = ledger.jobs, Counter(ledger.job_runs)
        self._by_name = {job.name: number for number, job in enumerate(self._jobs)}

    def take(self, job: Job, done: int) -> int | None:
        event, own = job.run(done).once, self._by_name.get(job.name)
        for number in range(len(self._jobs)) if own is None else (own,):
            planned, used = self._jobs[number], self._done[number]
            if planned.is_planned(used) and planned.run(used).once == event:
                self._done[number] += 1
                return number
        return None


def _own_entries(plan: Plan, ledger: Ledger, path: Path) -> list[Spending]:
    """This config's, and those of a config that is gone, if its releases or its ledger suggest a renaming."""
    source, names = _source(plan, path), {job.name for job in jobs_of(plan)}
    is_beside = path.stem == Path(source).stem
    others = {entry.source for entry in ledger.entries if is_beside or entry.name in names}
    configs = (other for other in others if other.lower().endswith((".yaml", ".yml")))
    sources = {source, *(other for other in configs if not os.path.lexists(path.resolve().parent / other))}
    return [entry for entry in ledger.entries if entry.source in sources]


def _is_implied(plan: Plan, ledger: Ledger) -> bool:
    """Whether the config's own claim follows from the ledger's keeping to its committed plan."""
    if not (ledger.follows_plan and ledger.committed):
        return False
    own, known = plan.header.privacy, (ledger.total.filter, ledger.committed.header.privacy)
    return any(limit.epsilon <= own.epsilon and limit.delta <= own.delta for limit in known)


def _as_audited(plan: Plan, ledger: Ledger, earlier: list[Spending]) -> bool:
    """Whether each earlier run is one of the plan as it stands."""
    jobs, done = {job.name: job for job in jobs_of(plan)}, Counter[str]()
    costs = cache(lambda event: as_stored(_cost(event, plan, ledger)))
    for entry in earlier:
        job = jobs.get(entry.name)
        if not (job and job.is_planned(done[job.name]) and costs(job.run(done[job.name]).once) == entry.cost):
            return False
        done[job.name] += 1
    return True


def _is_stray(job: Job, day: date, periods: Iterable[str]) -> bool:
    """Whether a day is so far from today and from the job's earlier periods that it is likely mistyped."""
    if not (period := period_named(job.every)):
        return False
    reach = 366 + math.ceil(period.days)
    if not (periods := list(periods)) or abs(day - date.today()).days <= reach:
        return False
    first, last = (date.fromordinal(min(max(day.toordinal() + by, 1), date.max.toordinal())) for by in (-reach, reach))
    return not any(period.label(first) <= earlier <= period.label(last) for earlier in periods)


def _skipped(jobs: Sequence[Job], earlier: list[Spending], occasion: Occasion) -> dict[Job, str]:
    """While any job has planned runs left, only those run; and none runs more often than its schedule says."""
    done, in_period = Counter(entry.name for entry in earlier), Counter((entry.name, entry.period) for entry in earlier)
    finished = [job for job in jobs if not job.is_planned(done[job.name])]
    skipped = dict.fromkeys(finished if len(finished) < len(jobs) else (), "no planned run is left")
    for job in () if occasion.again else jobs:
        if (period := job.period_on(occasion.day)) and in_period[job.name, period] >= job.runs_a_period:
            skipped[job] = f"already released for {period}"
        elif _is_stray(job, occasion.day, (period for name, period in in_period if name == job.name and period)):
            skipped[job] = f"{occasion.day} is over a year from today and from every earlier run"
    return skipped


def _require_own_claim(plan: Plan, ledger: Ledger, earlier: list[Spending], new: list[Spending], planned: bool) -> None:
    """A larger shared total does not make the config's own claim true for runs that it was not audited for."""
    if planned and _as_audited(plan, ledger, earlier):
        return
    so_far = Ledger(ledger.name, Total.claimed(plan.header.privacy), tuple(earlier))
    reserved = Counter[Cost]() if planned else _remaining(plan, ledger, Counter(entry.name for entry in earlier))
    if not so_far.filter.admits(so_far.plus(new).costs + reserved):
        cause = "it has changed since its earlier runs" if planned else "its planned runs are used up"
        raise refusal(so_far, so_far.plus(new), f"the config's own claim does not cover this, and {cause}")


def _source(plan: Plan, path: Path) -> str:
    return Path(os.path.relpath(Path(plan.source.name).resolve(), path.resolve().parent)).as_posix()


def charge(plan: Plan, jobs: Sequence[Job], path: Path, ledger: Ledger | None, occasion: Occasion) -> Charge:
    """Raises `BudgetExceeded` if the total does not cover the jobs that are due, and `RefusedError` if none is."""
    claim, records = plan.header.privacy, list[Record]()
    if ledger is None:
        ledger = Ledger(str(path), Total.claimed(claim))
        records.append(ledger.total)
    require_same_unit(ledger, claim.unit, claim.neighbors)
    if _needs_commitment(plan, ledger):
        ledger = replace(ledger, committed=plan)
        records.append(Commitment(plan.source.text))

    source, earlier = _source(plan, path), _own_entries(plan, ledger, path)
    done, skipped = Counter(entry.name for entry in earlier), _skipped(jobs, earlier, occasion)
    if not (due := [(job, done[job.name]) for job in jobs if job not in skipped]):
        reasons = "; ".join(f"'{job.name}': {reason}" for job, reason in list(skipped.items())[:5])
        fix = "Publish that output again. --date runs another period, and --again spends a run on this one."
        raise RefusedError(Problem(f"nothing is due ({reasons})", fix, file=ledger.name))

    slots, stamp, entries = (
        _Slots(ledger),
        ledger.labelled(Spending("", source, Cost()), claim.unit, claim.neighbors),
        [],
    )
    for job, count in due:
        cost, period = _cost(job.run(count).once, plan, ledger), job.period_on(occasion.day)
        entries.append(replace(stamp, name=job.name, cost=cost, job=slots.take(job, count), period=period))
    after = ledger.plus(entries)
    if not (after.is_covered and all(entry.cost.is_bounded for entry in entries)):
        raise refusal(ledger, after)
    if not _is_implied(plan, after):
        _require_own_claim(plan, ledger, earlier, entries, planned=all(job.is_planned(count) for job, count in due))
    return Charge(due, skipped, [*records, *entries], after)


def obstacle(plan: Plan, ledger: Ledger) -> Problem | None:
    """Why the ledger would refuse the plan's next planned run, if it would."""
    jobs, path = jobs_of(plan), Path(ledger.name)
    done = Counter(entry.name for entry in _own_entries(plan, ledger, path))
    try:
        if any(job.is_planned(done[job.name]) for job in jobs):
            charge(plan, jobs, path, ledger, Occasion(again=True))
    except BudgetExceeded as error:
        return error.problems[0]
    return None
