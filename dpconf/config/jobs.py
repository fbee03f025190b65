"""A plan as the parts that run apart from each other, each one run at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

from dpconf.config.calendar import period_named
from dpconf.config.dating import Dating, dating_of
from dpconf.config.kinds.group import InSequence
from dpconf.config.periods import every, is_endless, period_at
from dpconf.config.plan import Plan, Release
from dpconf.core.events import Event
from dpconf.core.groups.periods import period_charge
from dpconf.support.errors import bad, suggest


@dataclass(frozen=True)
class Job:
    """A release, or a group that must run as one."""

    #: Its name after those of the groups around it, unique in the plan.
    name: str
    release: Release
    #: How often the plan runs it; for a stream, how often in each period.
    runs: int = 1
    #: The period of the nearest schedule, and how often it runs in one.
    every: str | None = None
    runs_a_period: int = 1
    #: The release or group that has that schedule.
    scheduled: Release | None = None

    @property
    def dating(self) -> Dating | None:
        return dating_of(self.scheduled) if self.scheduled else None

    @property
    def most_periods(self) -> int | None:
        return self.scheduled.most_periods if self.scheduled else None

    @property
    def charge(self) -> tuple[Event, int]:
        """An event, and how many of them lose at least as much as all its runs."""
        if not self.most_periods:
            return self.release.once, self.runs
        periods = self.runs // self.runs_a_period
        found = period_charge(self.release.description, self.release.kind.facts.neighbors, periods, self.most_periods)
        return found.step, found.periods * self.runs_a_period

    @property
    def period_rule(self) -> object:
        """All that decides in which periods a unit counts, if they are few. A change would give it as many again."""
        if not (self.scheduled and self.most_periods):
            return None
        dataset = self.release.kind.facts.dataset
        dating = self.dating
        names = [dating.column, *(test.column for test in dating.where)] if dating else []
        columns = [dataset.columns.get(name) for name in names]
        return self.scheduled.keys.schedule, self.charge, dating, columns, dataset.csv, dataset.deidentified

    def goes_by(self, name: str) -> bool:
        """Whether that names it, a group around it, or a release that is worked out from it."""
        groups = self.name.rpartition(self.release.name)[0]
        reusers = [reuser.name for reuser in self.release.reusers]
        paths = [self.name, *(groups + reuser for reuser in reusers)]
        return name in (self.release.name, *reusers) or any(f"{path}/".startswith(f"{name}/") for path in paths)

    @property
    def is_endless(self) -> bool:
        return is_endless(self.release)

    def is_planned(self, done: int) -> bool:
        """Whether the plan has a run left after this many."""
        return self.is_endless or done < self.runs

    def run(self, done: int) -> Release:
        """What is released after this many earlier runs."""
        return period_at(self.release, done // self.runs)

    def period_on(self, day: date) -> str | None:
        if dating := self.dating:
            return dating.cycle.label(dating.number_on(day))
        return period.label(day) if (period := period_named(self.every)) else None


def _jobs(releases: tuple[Release, ...], around: Job | None = None) -> Iterator[Job]:
    for release in releases:
        if release.kind.source_name:  # it runs with the release whose parts it has
            continue
        scheduled = release if every(release) else None
        job = Job(release.name, release, release.runs, every(release), release.repeat, scheduled)
        if around:
            runs, in_period = around.runs * job.runs, around.runs_a_period * job.runs_a_period
            name = f"{around.name}/{job.name}"
            job = Job(name, release, runs, job.every or around.every, in_period, scheduled or around.scheduled)
        yield from _jobs(release.children, job) if isinstance(release.kind, InSequence) else [job]


def jobs_of(plan: Plan) -> list[Job]:
    jobs, seen = [], Counter[str]()
    for job in _jobs(plan.releases):
        seen[job.name] += 1
        jobs.append(replace(job, name=f"{job.name} ({seen[job.name]})") if seen[job.name] > 1 else job)
    return jobs


def check_job(plan: Plan) -> Job | None:
    return jobs_of(plan)[-1] if plan.file_check else None


def jobs_named(plan: Plan, names: Sequence[str]) -> list[Job]:
    """The jobs that have these names, or lie in groups that do; with no names, all but the file check."""
    jobs, wanted = jobs_of(plan.without_check), set[Job]()
    for name in [names] if isinstance(names, str) else names:
        if not (found := [job for job in jobs if job.goes_by(name)]):
            raise bad(
                "only", f"nothing that runs by itself is named '{name}'", suggest(name, [job.name for job in jobs])
            )
        wanted.update(found)
    return [job for job in jobs if job in wanted or not names]
