"""Which grid to try next, and when to stop. Nothing here need be trusted: a poor choice can only make a proof fail.

A grid errs by about the inverse square of its points, so the attempts so far tell how many a proof will need.
"""

import math
from typing import NamedTuple

#: Points on each side of a level, for the first grid and for the finest.
FIRST_POINTS = 128
MOST_POINTS = 65_536
#: Refining is not given up on a grid of fewer points.
_LEAST_POINTS_TRIED = 1024
#: A claim is first taken to lie this share above the true ε. A solved plan's usually lies a little further.
_USUAL_ROOM = 4.5e-4
#: A grid is meant to use up this share of the room that two attempts foretell.
_ROOM_USED = 0.7
#: The least and the most by which the points grow in one step.
_LEAST_GROWTH = 1.5
_MOST_GROWTH = 8
#: The first grid raises ε by at most about this share. A shortcut is given up after so many attempts.
_WIDEST_FIRST_MISS = 0.02
_MOST_SHORT_ATTEMPTS = 3


class Miss(NamedTuple):
    """How an attempt missed the claim."""

    points: int
    #: The logarithm of its δ over the claim's.
    excess: float
    #: How fast ln δ falls with ln ε there.
    steepness: float
    #: Whether it would prove an ε that is a few grid steps larger.
    is_near: bool

    @property
    def is_on_cliff(self) -> bool:
        """Near a pure ε the curve is a cliff, and δ hardly falls until the grid is fine enough."""
        return self.is_near and self.excess > 0.5


def _error(earlier: Miss, later: Miss) -> float:
    """The part of the later excess that is due to its grid."""
    return (earlier.excess - later.excess) / ((later.points / earlier.points) ** 2 - 1)


def _has_stalled(earlier: Miss, later: Miss) -> bool:
    """Whether twice the points, or more, gained too little for δ to be in reach."""
    gain = earlier.excess - later.excess
    return later.points >= 2 * earlier.points and later.excess > 3 * gain and not later.is_on_cliff


def _growth(missed: list[Miss]) -> float:
    """The factor on the points that should bring the grid's error within the room that the claim leaves."""
    last = missed[-1]
    if len(missed) == 1:
        room = _USUAL_ROOM * last.steepness
        error = last.excess + room
    else:
        error = _error(missed[-2], last)
        room = _ROOM_USED * (error - last.excess)
    return math.sqrt(error / room) if 0 < room < math.inf else 2


def is_promising(missed: list[Miss], last: Miss) -> bool:
    """Whether the grid's own error may explain the last miss, after these earlier ones."""
    if not missed:
        return last.excess < _WIDEST_FIRST_MISS * last.steepness
    return len(missed) < _MOST_SHORT_ATTEMPTS - 1 and last.excess < _error(missed[-1], last)


def next_points(missed: list[Miss], most: int) -> int | None:
    """The points of the next grid after these attempts. None once the finest was tried, or refining stalled twice."""
    if not missed:
        return FIRST_POINTS if most >= FIRST_POINTS else None
    last = missed[-1]
    if last.points >= most:
        return None
    if len(missed) > 2 and last.points >= _LEAST_POINTS_TRIED and all(map(_has_stalled, missed[-3:], missed[-2:])):
        return None
    most_growth = _MOST_GROWTH if len(missed) == 1 else _MOST_GROWTH / 2
    growth = min(max(_growth(missed), _LEAST_GROWTH), most_growth)
    return min(16 * math.ceil(last.points * growth / 16), most)
