"""Like pairs side by side, so that many distinct mechanisms cost few NumPy calls."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from dpconf.accounting.pld.discretise import Sketch, Tails, outline, sketch
from dpconf.accounting.pld.pairs import Array, Pair, Term, stacked

_TALLEST = 48


@dataclass(frozen=True)
class Stack:
    pairs: tuple[Pair, ...]
    counts: Array
    sketch: Sketch

    def part(self, rows: slice) -> Pair:
        pairs = self.pairs[rows]
        return pairs[0] if len(pairs) == 1 else stacked(pairs)


def _columns(terms: list[Term]) -> Iterator[list[Term]]:
    families: defaultdict[Hashable, list[Term]] = defaultdict(list)
    for term in terms:
        families[term[0].family].append(term)
    for family, members in families.items():
        height = 1 if family is None else _TALLEST
        yield from (members[start : start + height] for start in range(0, len(members), height))


def stacks_of(terms: list[Term], tails: Tails) -> list[Stack]:
    found = []
    for column in _columns(terms):
        pairs, counts = zip(*column, strict=True)
        picture = sketch(pairs[0], tails) if len(pairs) == 1 else outline(stacked(pairs), tails)
        found.append(Stack(pairs, np.array(counts, float), picture))
    return found
