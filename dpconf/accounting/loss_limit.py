"""The numbers of a claim, or of a ledger's total: a limit on ε or on ρ, with a δ.

Whatever differs between the two measures is a method here, so that no reader of a claim needs to know which it has.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate
from typing import ClassVar, Self

from dpconf.accounting import accountant
from dpconf.accounting.accountant import TOLERANCE
from dpconf.accounting.bound import Bound
from dpconf.accounting.filters import ORDERS, conversion
from dpconf.accounting.rho import proved_rho, rho_bound
from dpconf.core.events import Event
from dpconf.support.numbers import float_up, root_up, round_up, show

#: Where ε is stated for a claim in ρ that has no δ, and where Gaussian noise is compared with a claim of pure DP.
DELTA_FOR_COMPARISON = Fraction(1, 10**9)


@dataclass(frozen=True)
class LossLimit(ABC):
    #: The most ε, or ρ.
    value: Fraction
    delta: Fraction
    #: Its name in a config, and in a sentence.
    key: ClassVar[str]
    symbol: ClassVar[str]

    @abstractmethod
    def bracket(self, event: Event) -> Bound:
        """The event's loss in this measure, refined for as long as that might settle whether it is within the limit."""

    @abstractmethod
    def proved(self, event: Event, tolerance: float = TOLERANCE) -> Bound:
        """The same, for callers that need only the upper end."""

    def estimated(self, event: Event, tolerance: float) -> float:
        """About that upper end. It only steers."""
        return self.proved(event, tolerance).upper

    @abstractmethod
    def checkable(self, event: Event) -> Bound:
        """An upper end that the exact checker can prove too."""

    @abstractmethod
    def running(self, increments: Sequence[Event], final: float) -> list[float]:
        """After each increment, a proved loss for all so far. `final` is one for all of them."""

    @property
    @abstractmethod
    def delta_for_epsilon(self) -> Fraction:
        """The δ at which an ε is stated."""

    @abstractmethod
    def epsilon_at(self, delta: Fraction) -> Fraction | None:
        """An ε at this δ that the limit alone implies, whatever the mechanism; None if it implies none."""

    @property
    @abstractmethod
    def rho(self) -> Fraction:
        """A ρ at its own δ that the limit alone implies."""

    @abstractmethod
    def follows_from(self, other: "LossLimit") -> bool:
        """Whether whatever keeps the other limit is proved to keep this one."""

    @property
    @abstractmethod
    def pure_epsilon(self) -> Fraction:
        """About the ε of one pure release that would use it all. It only steers."""

    @property
    def as_epsilon(self) -> "EpsilonLimit":
        """The (ε, δ) that it implies."""
        epsilon = self.epsilon_at(self.delta_for_epsilon)
        assert epsilon is not None
        return EpsilonLimit(epsilon, self.delta_for_epsilon)

    @property
    def stated(self) -> dict[str, Fraction]:
        """Under the keys that a config gives it."""
        return {self.key: self.value, "delta": self.delta}

    def is_met(self, event: Event) -> bool:
        return self.bracket(event).proves(self.value)

    def with_value(self, value: Fraction) -> Self:
        return replace(self, value=value)

    @abstractmethod
    def text(self, value: str) -> str:
        """Some amount in this measure, with the δ."""

    def __str__(self) -> str:
        return self.text(show(self.value))


@dataclass(frozen=True)
class EpsilonLimit(LossLimit):
    """(ε, δ)-DP."""

    key = "epsilon"
    symbol = "ε"

    def bracket(self, event: Event) -> Bound:
        return accountant.bound_for_claim(event, self.value, self.delta)

    def proved(self, event: Event, tolerance: float = TOLERANCE) -> Bound:
        return accountant.merged_bound(event, self.delta, tolerance)

    def estimated(self, event: Event, tolerance: float) -> float:
        return accountant.estimated_bound(event, self.delta, tolerance).upper

    def checkable(self, event: Event) -> Bound:
        return accountant.checkable_bound(event, self.delta)

    def running(self, increments: Sequence[Event], final: float) -> list[float]:
        from dpconf.accounting.running import running_epsilon

        return running_epsilon(increments, self.delta, final)

    @property
    def delta_for_epsilon(self) -> Fraction:
        return self.delta

    def epsilon_at(self, delta: Fraction) -> Fraction | None:
        return self.value if delta >= self.delta else None

    @property
    def rho(self) -> Fraction:
        return self.value**2 / 2

    def follows_from(self, other: LossLimit) -> bool:
        epsilon = other.epsilon_at(self.delta)
        return epsilon is not None and epsilon <= self.value

    @property
    def pure_epsilon(self) -> Fraction:
        return self.value

    def text(self, value: str) -> str:
        return f"ε = {value} at δ = {show(self.delta)}"


@dataclass(frozen=True)
class RhoLimit(LossLimit):
    """ρ-zCDP, once outcomes of probability δ are set aside (Bun and Steinke 2016, Definitions 1.1 and 8.1)."""

    key = "rho"
    symbol = "ρ"

    def bracket(self, event: Event) -> Bound:
        return rho_bound(event, self.delta)

    def proved(self, event: Event, tolerance: float = TOLERANCE) -> Bound:
        return proved_rho(event, self.delta)

    def checkable(self, event: Event) -> Bound:
        return self.proved(event)

    def running(self, increments: Sequence[Event], final: float) -> list[float]:
        bounds = [self.proved(increment).exact_upper for increment in increments]
        finite = [bound for bound in bounds if bound is not None]
        if len(finite) < len(bounds) or final == float("inf"):
            return [final] * len(bounds)
        return [min(float_up(total), final) for total in accumulate(finite)]

    @property
    def delta_for_epsilon(self) -> Fraction:
        """Converting to ε takes a δ beside the one that is set aside. As in a ledger, the two are equal."""
        return min(2 * self.delta, (1 + self.delta) / 2) or DELTA_FOR_COMPARISON

    def epsilon_at(self, delta: Fraction) -> Fraction | None:
        """Theorem `renyi-conversion`, at about the best order."""
        if delta <= self.delta:
            return None
        spare = delta - self.delta
        order = min(ORDERS, key=lambda order: order * self.value + conversion(order, spare))
        return round_up(max(Fraction(order) * self.value + Fraction(conversion(order, spare)), Fraction(0)))

    @property
    def rho(self) -> Fraction:
        return self.value

    def follows_from(self, other: LossLimit) -> bool:
        return other.rho <= self.value and other.delta <= self.delta

    @property
    def pure_epsilon(self) -> Fraction:
        return root_up(2 * self.value)

    def text(self, value: str) -> str:
        return f"ρ = {value}" + (f" with δ = {show(self.delta)}" if self.delta else "")
