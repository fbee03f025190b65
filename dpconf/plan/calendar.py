"""The periods of a schedule that the calendar knows. Any other word only counts runs."""

from collections.abc import Callable
from datetime import date
from typing import NamedTuple


class Period(NamedTuple):
    days: float
    #: The name of the period that a day lies in.
    label: Callable[[date], str]


_PERIODS = {
    "day": Period(1, date.isoformat),
    "week": Period(7, lambda day: f"{day:%G-W%V}"),
    "month": Period(365 / 12, lambda day: f"{day:%Y-%m}"),
    "quarter": Period(365 / 4, lambda day: f"{day.year}-Q{(day.month + 2) // 3}"),
    "year": Period(365, lambda day: str(day.year)),
}


def period_named(every: str | None) -> Period | None:
    return _PERIODS.get((every or "").lower())
