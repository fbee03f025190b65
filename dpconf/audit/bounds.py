"""The public bounds that differ between two versions of a config."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from dpconf.numbers import show
from dpconf.plan.model import Plan


class Bound(NamedTuple):
    value: int | Fraction
    line: int


class BoundChange(NamedTuple):
    text: str
    line: int


def _limits(keys: object) -> Iterator[tuple[str, int]]:
    return ((key, value) for key, value in vars(keys).items() if key.startswith("max_") and "_per_" in key and value)


def _bounds(plan: Plan) -> dict[str, Bound]:
    dataset, line_of = plan.header.dataset, plan.root.line_of
    found = {key: Bound(value, line_of("dataset", key)) for key, value in _limits(dataset)}
    for name, column in dataset.columns.items():
        for end, value in {"lower": column.lower, "upper": column.upper}.items():
            if value is not None:
                found[f"the {end} bound of {name}"] = Bound(value, line_of("dataset", "columns", name, end))
    for leaf in plan.leaves:
        found |= {f"{key} of '{leaf.name}'": Bound(value, leaf.node.line_of(key)) for key, value in _limits(leaf.keys)}
    return found


def changed_bounds(baseline: Plan, plan: Plan) -> Iterator[BoundChange]:
    old, new = _bounds(baseline), _bounds(plan)
    for name, (value, line) in new.items():
        if name in old and (before := old[name].value) != value:
            direction = "rose" if value > before else "fell"
            yield BoundChange(f"{name} {direction} from {show(Fraction(before))} to {show(Fraction(value))}", line)
