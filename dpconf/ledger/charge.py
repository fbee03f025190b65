"""Which of a plan's jobs are due, and whether the ledger covers running each once."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from dpconf.accounting.accountant import bound_for_claim, worst_case_bound
from dpconf.accounting.events import Event
from dpconf.accounting.filters import Cost, cost_of
from dpconf.ledger.book import Ledger
from dpconf.ledger.records import Commitment, Record, Spending, Total, as_stored
from dpconf.ledger.refusal import refusal, require_same_unit
from dpconf.numbers import round_up
from dpconf.plan.jobs import Job, jobs_of
from dpconf.plan.model import Plan


@dataclass(frozen=True)
class Charge:
    #: Each job that is to run, with the number of its earlier runs.
    due: list[tuple[Job, int]]
    #: The jobs that were asked for, but have had all their planned runs.
    finished: list[Job]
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


def _own_entries(ledger: Ledger, source: str, path: Path) -> list[Spending]:
    """This config's. The ledger beside a config also counts those of a config that is gone, as after a renaming."""
    sources = {source}
    if path.stem == Path(source).stem:
        others = {entry.source for entry in ledger.entries if entry.source.lower().endswith((".yaml", ".yml"))}
        sources |= {other for other in others if not os.path.lexists(path.resolve().parent / other)}
    return [entry for entry in ledger.entries if entry.source in sources]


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


def charge(plan: Plan, jobs: Sequence[Job], path: Path, ledger: Ledger | None) -> Charge:
    """While any job has planned runs left, only those run. Raises `BudgetExceeded` if the total does not cover it."""
    claim, records = plan.header.privacy, list[Record]()
    own = Total.of(claim.epsilon, claim.delta, claim.unit, claim.neighbors)
    if ledger is None:
        ledger, records = Ledger(str(path), own), [own]
    require_same_unit(ledger, claim.unit, claim.neighbors)
    if _needs_commitment(plan, ledger):
        ledger, records = replace(ledger, committed=plan), [*records, Commitment(plan.source.text)]
    source = Path(os.path.relpath(Path(plan.source.name).resolve(), path.resolve().parent)).as_posix()
    earlier = _own_entries(ledger, source, path)
    done = Counter(entry.name for entry in earlier)
    planned = [job for job in jobs if job.is_planned(done[job.name])]
    due, slots, stamp = (
        [(job, done[job.name]) for job in planned or jobs],
        _Slots(ledger),
        Spending("", source, Cost(), neighbors=None if ledger.neighbors else claim.neighbors),
    )
    entries = [
        replace(stamp, name=job.name, cost=_cost(job.run(count).once, plan, ledger), job=slots.take(job, count))
        for job, count in due
    ]
    after = ledger.plus(entries)
    if not after.is_covered or any(entry.cost[:2] == (None, None) for entry in entries):
        raise refusal(ledger, after)
    # A larger shared total does not make the config's own claim true for runs that it was not audited for.
    if not after.follows_plan and not (planned and _as_audited(plan, ledger, earlier)):
        so_far = Ledger(ledger.name, own, tuple(earlier))
        reserved = Counter[Cost]() if planned else _remaining(plan, ledger, done)
        if not own.filter.admits(so_far.plus(entries).costs + reserved):
            cause = "it has changed since its earlier runs" if planned else "its planned runs are used up"
            raise refusal(so_far, so_far.plus(entries), f"the config's own claim does not cover this, and {cause}")
    return Charge(due, [job for job in jobs if planned and job not in planned], [*records, *entries], after)
