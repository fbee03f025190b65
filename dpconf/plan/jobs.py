"""A plan as the parts that run apart from each other, each one run at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dpconf.errors import bad, suggest
from dpconf.plan.kinds.group import InSequence
from dpconf.plan.kinds.stream import Stream
from dpconf.plan.model import Plan, Release


@dataclass(frozen=True)
class Job:
    """A release, or a group that must run as one."""

    #: Its name after those of the groups around it, unique in the plan.
    name: str
    release: Release
    #: How often the plan runs it; for a stream, how often in each period.
    runs: int

    @property
    def is_endless(self) -> bool:
        return isinstance(self.release.kind, Stream)

    def is_planned(self, done: int) -> bool:
        """Whether the plan has a run left after this many."""
        return self.is_endless or done < self.runs

    def run(self, done: int) -> Release:
        """What is released after this many earlier runs."""
        kind = self.release.kind
        return kind.period_at(self.release, done // self.runs) if isinstance(kind, Stream) else self.release


def _jobs(releases: tuple[Release, ...], prefix: str, runs: int) -> Iterator[Job]:
    for release in releases:
        if isinstance(release.kind, InSequence):
            yield from _jobs(release.children, f"{prefix}{release.name}/", runs * release.runs)
        else:
            yield Job(prefix + release.name, release, runs * release.runs)


def jobs_of(plan: Plan) -> list[Job]:
    jobs, seen = [], Counter[str]()
    for job in _jobs(plan.releases, "", 1):
        seen[job.name] += 1
        jobs.append(replace(job, name=f"{job.name} ({seen[job.name]})") if seen[job.name] > 1 else job)
    return jobs


def jobs_named(plan: Plan, names: Sequence[str]) -> list[Job]:
    """The jobs that have these names, or lie in groups that do; with no names, all of them."""
    jobs, wanted = jobs_of(plan), set[Job]()
    for name in [names] if isinstance(names, str) else names:
        if not (found := [job for job in jobs if name == job.release.name or f"{job.name}/".startswith(f"{name}/")]):
            raise bad(
                "only", f"nothing that runs by itself is named '{name}'", suggest(name, [job.name for job in jobs])
            )
        wanted.update(found)
    return [job for job in jobs if job in wanted or not names]
