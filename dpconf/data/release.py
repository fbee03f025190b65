"""Publish a plan's tables: check everything, read the data, record the spending, and only then draw the noise."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from dpconf.audit.result import Audit
from dpconf.data.batch import Batch
from dpconf.data.bounding import Rows
from dpconf.data.program import Leaf, Program
from dpconf.data.samplers import SecureSampler
from dpconf.data.table import Table
from dpconf.errors import InputError
from dpconf.ledger import store
from dpconf.ledger.charge import Charge, Occasion, charge
from dpconf.ledger.fresh import require_no_other
from dpconf.plan.jobs import Job, jobs_named
from dpconf.plan.kinds.statistic import unbounded_units
from dpconf.plan.model import Plan

#: An answer's labels, its value, and the ends of its 95% interval where it has one.
Answer = tuple[tuple[str, ...], float | str, float | None, float | None]


@dataclass(frozen=True)
class PrivateTable:
    leaf: Leaf
    answers: list[Answer]


@dataclass(frozen=True)
class Publication:
    audit: Audit
    tables: list[PrivateTable]
    #: The column that said whose each row is.
    unit_column: str | None
    #: None if no ledger was kept.
    charge: Charge | None


def _program(plan: Plan, due: Sequence[tuple[Job, int]], occasion: Occasion) -> Program:
    program = Program()
    for job, done in due:
        program.include(job.name, job.run(done), job.period_on(occasion.day))
    if problems := [*program.problems, *unbounded_units(plan)]:
        raise InputError(*dict.fromkeys(problems)).in_file(plan.source.name)
    return program


def _kept(program: Program, batch: Batch) -> list[tuple[Leaf, Rows]]:
    return [(leaf, leaf.kept(batch, scope)) for leaf, scope in program.scopes(batch, SecureSampler().sample)]


def _published(leaf: Leaf, table: Table) -> PrivateTable:
    query = leaf.query
    draw = query.draw(SecureSampler())
    values, interval = draw.values[0].tolist(), query.interval(draw)
    lows, highs = [end[0].tolist() for end in interval] if interval else [[None] * len(values)] * 2
    places = {answer: n for n, answer in enumerate(draw.answers.tolist()) if not math.isnan(values[n])}
    named = ((labels, places[answer]) for answer, labels in query.named(list(places), table.groups.get(query.groups)))
    return PrivateTable(leaf, [(labels, query.published(values[n]), lows[n], highs[n]) for labels, n in named])


def release(
    plan: Plan,
    data: Path,
    ledger: Path | None,
    only: Sequence[str] = (),
    occasion: Occasion | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> Publication:
    """`tell` hears which stage has begun, and nothing about the data."""
    audit, jobs = Audit(plan).require_passed("released"), jobs_named(plan, only)
    _program(plan, due := [(job, 0) for job in jobs], occasion := occasion or Occasion())
    with store.locked(ledger, lambda: tell("waiting for the ledger")) if ledger else nullcontext() as before:
        if ledger and not before:
            require_no_other(plan, ledger)
        charged = charge(plan, jobs, ledger, before, occasion) if ledger else None
        program = _program(plan, charged.due if charged else due, occasion)
        tell("reading the data")
        with Table(data, plan.header.privacy.unit, plan.header.dataset, program.fields) as table:
            for kept in table.map(partial(_kept, program), np.random.default_rng()):
                for leaf, rows in kept:
                    leaf.query.add(rows)
        if ledger and charged:
            store.append(ledger, charged.records)
    tell("drawing the noise")
    return Publication(audit, [_published(leaf, table) for leaf in program.leaves], table.unit_column, charged)
