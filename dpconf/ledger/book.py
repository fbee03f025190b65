"""A ledger's content, and whether its total covers it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING

from dpconf.accounting import filters
from dpconf.accounting.filters import Cost, Filter
from dpconf.ledger.records import Spending, Total

if TYPE_CHECKING:
    from dpconf.plan.jobs import Job
    from dpconf.plan.model import Plan


@dataclass(frozen=True)
class Ledger:
    name: str
    total: Total
    entries: tuple[Spending, ...] = ()
    #: The plan that the whole total is committed to, if there is one.
    committed: "Plan | None" = None

    def plus(self, entries: Iterable[Spending]) -> "Ledger":
        longer = replace(self, entries=(*self.entries, *(added := tuple(entries))))
        # Counting afresh would make each of many small charges slower than the last.
        (costs := self.costs.copy()).update(entry.cost for entry in added)
        vars(longer)["costs"] = costs
        return longer

    @cached_property
    def costs(self) -> Counter[Cost]:
        return Counter(entry.cost for entry in self.entries)

    @property
    def neighbors(self) -> str | None:
        """Where the total leaves the relation open, the first entry that states one settles it."""
        return self.total.neighbors or next((entry.neighbors for entry in self.entries if entry.neighbors), None)

    @property
    def unit(self) -> str | None:
        return self.total.unit or next((entry.unit for entry in self.entries if entry.unit), None)

    def labelled(self, entry: Spending, unit: str | None, neighbors: str | None) -> Spending:
        """The entry, with whichever of these the ledger does not know yet."""
        return replace(entry, unit=None if self.unit else unit, neighbors=None if self.neighbors else neighbors)

    @cached_property
    def jobs(self) -> "list[Job]":
        from dpconf.plan.jobs import jobs_of

        return jobs_of(self.committed) if self.committed else []

    @cached_property
    def job_runs(self) -> Counter[int | None]:
        return Counter(entry.job for entry in self.entries)

    @property
    def follows_plan(self) -> bool:
        return bool(self.committed) and all(
            job is not None and self.jobs[job].is_planned(runs - 1) for job, runs in self.job_runs.items()
        )

    @property
    def filter(self) -> Filter:
        """A committed plan has taken all of δ, so only a filter that needs none is valid beside it."""
        return Filter(self.total.filter.epsilon, Fraction(0)) if self.committed else self.total.filter

    @property
    def room(self) -> Cost:
        """What one more release of any sort may cost, with None for what is not open to it."""
        epsilon, rho, delta = self.filter.room(self.costs)
        if delta < 0:
            return Cost()
        return Cost(epsilon if epsilon and epsilon > 0 else None, rho if rho and rho > 0 else None, delta)

    @property
    def is_covered(self) -> bool:
        return self.follows_plan or self.filter.admits(self.costs)

    def epsilons(self, stops: Sequence[int]) -> list[float]:
        """The ε of the first so many entries, for each of these rising numbers."""
        batches = [self.entries[start:stop] for start, stop in zip((0, *stops), stops, strict=False)]
        delta = self.total.filter.delta
        if not self.follows_plan or not batches:
            return filters.epsilon_after_each((Counter(entry.cost for entry in batch) for batch in batches), delta)
        from dpconf.accounting.accountant import worst_case_bound
        from dpconf.accounting.events import composed
        from dpconf.accounting.running import running_epsilon

        done, stages = Counter[int](), []
        for batch in batches:
            events = []
            for job in (entry.job or 0 for entry in batch):
                events.append(self.jobs[job].run(done[job]).once)
                done[job] += 1
            stages.append(composed(events))
        final = min(worst_case_bound(composed(stages), delta).upper, float(self.total.filter.epsilon))
        return running_epsilon(stages, delta, final)

    @cached_property
    def spent(self) -> float:
        return self.epsilons([len(self.entries)])[0] if self.entries else 0.0

    def trajectory(self, most: int) -> list[tuple[Spending, float]]:
        """At most so many entries, each the last of its run, with the ε up to there."""
        entries = self.entries
        stops = [n for n in range(1, len(entries) + 1) if n == len(entries) or entries[n].run != entries[n - 1].run]
        stops = stops[:: -max(math.ceil(len(stops) / most), 1)][::-1]
        return [(entries[stop - 1], epsilon) for stop, epsilon in zip(stops, self.epsilons(stops), strict=True)]
