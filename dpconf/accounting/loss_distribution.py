"""The bracket on an event's ε by its privacy loss distribution."""

from typing import NamedTuple

from dpconf.accounting import best_of
from dpconf.accounting.attained import is_exact
from dpconf.accounting.bound import Bracket
from dpconf.accounting.pld import compose, one_pass
from dpconf.accounting.pld.pairs import Term
from dpconf.accounting.pld.translate import Translator
from dpconf.core.events import Event

#: A table smears the atoms of the composition that it stands for, which shows when ε lies right against one. Then it
#: is made again, this many times as fine.
_FINENESSES = (1, 3, 10)


class EventBracket(NamedTuple):
    """A bracket, and the pairs that were composed for removing the unit."""

    bracket: Bracket
    terms: list[Term]


#: The latest result, by event, δ and tolerance. A search ends on the very event that is then reported.
_latest: dict[tuple[Event, float, float], EventBracket] = {}


def event_bracket(event: Event, delta: float, tolerance: float, enough: float) -> EventBracket:
    """A bracket whose upper end is proved for the event, at δ > 0. Raises `NoPairError` if a part has no pair.

    The lower end is the event's own only if it `is_exact`. Otherwise it is that of the pairs that dominate it.
    """
    key = event, delta, tolerance
    known = _latest.get(key)
    if known is not None and known.bracket.upper > enough:
        return known
    found = _bracket(event, delta, tolerance, enough)
    if found.bracket.upper > enough:  # so `enough` did not cut the work short
        _latest.clear()
        _latest[key] = found
    return found


def estimated_bracket(event: Event, delta: float, tolerance: float, enough: float) -> EventBracket:
    """About what `event_bracket` gives, from removing the unit, which nearly always loses more. It only steers."""
    removing = Translator(delta, tolerance, delta_bounds=best_of.delta_bounds).removing(event)
    return EventBracket(one_pass.estimate(removing, delta, tolerance, enough), removing)


def attained_lower(event: Event, delta: float, tolerance: float, enough: float) -> float:
    """A lower end for an event that `is_exact`, from removing the unit alone. Raises `NoPairError`."""
    removing = Translator(delta, tolerance, dominating=False).removing(event)
    return one_pass.lower_alone(removing, delta, tolerance / 2, enough)


def _bracket(event: Event, delta: float, tolerance: float, enough: float) -> EventBracket:
    found = Bracket()
    for fineness in _FINENESSES:
        translator = Translator(delta, tolerance, fineness=fineness, delta_bounds=best_of.delta_bounds)
        removing, adding = translator.directions(event)
        if not translator.is_one_sided:
            return EventBracket(compose.bracket(removing, adding, delta, tolerance, enough), removing)
        above = compose.bracket(removing, adding, delta, tolerance / 2, enough)
        if not is_exact(event):
            return EventBracket(above, removing)
        # A pair that dominates says nothing of the lower end. That comes from pairs that the event dominates.
        weaker = Translator(delta, tolerance, dominating=False, fineness=fineness).directions(event)
        below = compose.bracket(*weaker, delta, tolerance / 2)
        found = found.meet(Bracket(below.lower, above.upper))
        are_tables_fine = Bracket(below.upper, above.upper).within(tolerance / 4)
        if compose.is_settled(found, tolerance, enough) or are_tables_fine:
            break
    return EventBracket(found, removing)
