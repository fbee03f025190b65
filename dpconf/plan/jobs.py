"""A plan as the parts that run apart from each other, each one run at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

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
