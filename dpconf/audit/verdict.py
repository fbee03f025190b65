"""The verdict on a claim."""

from enum import StrEnum
from fractions import Fraction

from dpconf.accounting.bound import Bound


class Verdict(StrEnum):
    HOLDS = "holds"
    REFUTED = "refuted"
    NOT_ESTABLISHED = "not-established"


def judge(bound: Bound, claimed: Fraction) -> Verdict:
    """The two ends are found apart, so ends that contradict each other would show a fault, and settle nothing."""
    is_proved = bound.proves(claimed)
    if is_proved == bound.refutes(claimed):
        return Verdict.NOT_ESTABLISHED
    return Verdict.HOLDS if is_proved else Verdict.REFUTED
