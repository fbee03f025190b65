"""Prove a claim, or say that it could not be proved. A claim is accepted only by a comparison of exact bounds.

There are four such comparisons: in `_by_basic_composition`, `_is_at_most`, `_by_renyi` and `verify_rho`.
"""

import math
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

from flint import arb, ctx

from dpconf.core.events import (
    MOST_READINGS,
    BestOf,
    Bounded,
    Composed,
    Event,
    GaussianMixture,
    Repeated,
    Sampled,
    inner_events,
)
from dpconf.verify import renyi
from dpconf.verify.balls import INFINITY, PRECISION, UncoveredError, ball, parts
from dpconf.verify.composition import RENYI_ONLY, CurveComposer, RenyiCurveMaker, is_symmetric, multiplicity
from dpconf.verify.concentrated import rho_if_any
from dpconf.verify.curves import CurveBound, at, mirrored
from dpconf.verify.failure import failure
from dpconf.verify.laws import SPARE_MASS_BITS, LevelledGrid
from dpconf.verify.refining import MOST_POINTS, Miss, is_promising, next_points
from dpconf.verify.simple import total_if_any
from dpconf.verify.stages import with_fewer_stages

#: A noise schedule keeps one stage for so many points. The two then err about equally, and both by an inverse square.
_POINTS_A_STAGE = 10
_FIRST_RENYI_STAGES = 6
#: With more integrals than this, a selection is first tried without its divergences.
_FEW_INTEGRALS = 8
#: Pure parts are set apart if they leave less than this share of ε.
_SMALL_REST = Fraction(1, 100)
#: Bits for a ball beyond those of a mass, which slopes between close points use up.
_SPARE_BALL_BITS = 96
#: A bound below 2 to the minus this is below every δ that a claim can state, and too long to write as a fraction.
_VANISHING_BITS = 10_000

#: Told what is being tried, and the share of that attempt that is done.
AttemptListener = Callable[[str, float], None]


class CheckedProof(NamedTuple):
    """How a claim was proved."""

    method: str
    detail: str
    #: The finest grid that it needed, if any.
    points: int = 0


class _Task(NamedTuple):
    """A claim to prove, and how hard to try."""

    event: Event
    epsilon: Fraction
    delta: Fraction
    progress: AttemptListener
    most_points: int
    renyi_first: bool | None
    stand_in: RenyiCurveMaker = renyi.stand_in
    #: Whether another method follows, so that a wide miss is not worth refining.
    is_shortcut: bool = False


class _GridAttempt(NamedTuple):
    #: Exact numbers that are at least δ(ε): in the direction that was tried, and in the other.
    delta: arb
    mirrored_delta: arb
    #: 0 if no grid was needed.
    points: int
    bits: int
    miss: Miss


def _by_basic_composition(task: _Task) -> CheckedProof | None:
    with ctx.workprec(PRECISION):
        total = total_if_any(task.event)
    if total is None or total.epsilon > task.epsilon or total.delta > task.delta:
        return None
    detail = "the ε add up, and the δ join, to no more than the claim, in exact fractions"
    return CheckedProof("basic composition", detail)


def _miss(task: _Task, curve: CurveBound, points: int) -> Miss:
    """It only steers."""

    def excess(steps: int) -> float:
        delta = at(curve, ball(task.epsilon * (1 + Fraction(steps, points))).exp())
        return float((delta / ball(task.delta)).log()) if delta > 0 else -math.inf

    return Miss(points, excess(0), (excess(0) - excess(2)) * points / 2, is_near=excess(16) <= 0)


def _attempt(task: _Task, adding: bool, points: int) -> _GridAttempt:
    """Upper bounds on δ(ε), from one direction's curve on one grid. The claimed ε is a point of it."""
    losses = max(multiplicity(task.event), 1)
    bits = math.ceil(math.log2(losses) - math.log2(task.delta)) + SPARE_MASS_BITS
    label = f"{'adding' if adding else 'removing'} the unit, on grids of {2 * points:,} points"
    grid = LevelledGrid(task.epsilon / points, bits, points)
    composer = CurveComposer(grid, partial(task.progress, label), task.stand_in)
    event = with_fewer_stages(task.event, points // _POINTS_A_STAGE)
    with ctx.workprec(bits + _SPARE_BALL_BITS):
        curve = composer.curve(event, adding)
        alpha = ball(task.epsilon).exp()
        used_points = points if composer.used_grid else 0
        miss = _miss(task, curve, points)
        return _GridAttempt(at(curve, alpha), at(mirrored(curve), alpha), used_points, bits, miss)


def _is_at_most(bound: arb, delta: Fraction) -> bool:
    """Whether an exact, finite bound is at most δ, compared as fractions."""
    mantissa, exponent = bound.man_exp()
    if mantissa <= 0 or exponent + mantissa.bit_length() < -_VANISHING_BITS:
        return True
    return bool(int(mantissa) * Fraction(2) ** int(exponent) <= delta)


def _first_proof(task: _Task, adding: bool) -> _GridAttempt | None:
    """The first attempt that proves δ in one direction, on ever finer grids."""
    missed: list[Miss] = []
    while points := next_points(missed, task.most_points):
        try:
            attempt = _attempt(task, adding, points)
        except UncoveredError:
            return None
        if _is_at_most(attempt.delta, task.delta):
            return attempt
        if not attempt.points or (task.is_shortcut and not is_promising(missed, attempt.miss)):
            return None
        missed.append(attempt.miss)
    return None


def _adding_proof(task: _Task, removing: _GridAttempt) -> _GridAttempt | None:
    """A proof of δ when the unit is added. Unless ε is large, the curve for removing it usually gives one."""
    if is_symmetric(task.event):
        return removing
    if _is_at_most(removing.mirrored_delta, task.delta):
        return removing._replace(delta=removing.mirrored_delta)
    return _first_proof(task, adding=True)


def _by_curve(task: _Task) -> CheckedProof | None:
    """A proof that δ(ε) is within the claim when the unit is removed, and when it is added."""
    removing = _first_proof(task, adding=False)
    if removing is None:
        return None
    adding = _adding_proof(task, removing)
    if adding is None:
        return None
    proved = [removing, adding]
    worst = max(float(attempt.delta) for attempt in proved)
    bound = f"δ(ε) ≤ {worst * (1 + 1e-5):.6g}"  # raised, so that six digits do not round it down
    points = max(attempt.points for attempt in proved)
    if not points:
        return CheckedProof("a closed form", f"{bound}, both ways round, in ball arithmetic")
    means = f"masses rounded up to {proved[0].bits}-bit integers, on grids of {2 * points:,} points"
    return CheckedProof("exact convolution", f"{bound}, both ways round, from {means}", points)


def _integrals(event: Event, is_in_selection: bool = False) -> int:
    """About how many numerical integrals the divergences of the event's selections take, at each order."""
    own = is_in_selection and isinstance(event, Sampled | GaussianMixture)
    is_in_selection = is_in_selection or isinstance(event, BestOf)
    return own + sum(_integrals(inner, is_in_selection) for inner in inner_events(event))


def _by_profile(task: _Task) -> CheckedProof | None:
    """A proof by curves in which the best of many tries is known by one try's curve alone."""
    if _integrals(task.event) <= _FEW_INTEGRALS:
        return None
    return _by_curve(task._replace(stand_in=renyi.stand_in_without_divergences, is_shortcut=True))


def _beside_pure_parts(task: _Task) -> CheckedProof | None:
    """A proof that the other parts keep within what the pure ones leave of the claim (theorem `basic-composition`).

    It is tried where those take nearly all of ε. The whole's curve is then a cliff, which needs a very fine grid.
    """
    epsilon_left = task.epsilon
    delta_left = task.delta
    others = []
    for part, count in parts(task.event):
        with ctx.workprec(PRECISION):
            total = total_if_any(Repeated(part, count))
        if total is None:
            others.append(Repeated(part, count))
        else:
            epsilon_left -= total.epsilon
            delta_left -= total.delta
    if not (0 < epsilon_left < _SMALL_REST * task.epsilon and delta_left > 0):
        return None
    rest = task._replace(event=Composed(tuple(others)), epsilon=epsilon_left, delta=delta_left, is_shortcut=True)
    proof = _by_curve(rest)
    if proof is None:
        return None
    return proof._replace(detail=f"the pure ε add up exactly, and at what they leave the rest has {proof.detail}")


def _renyi_epsilon(task: _Task, claimed: arb) -> arb:
    """An exact ε that Rényi DP proves, with ever more of a schedule's stages while the claim is in reach."""
    stages = _FIRST_RENYI_STAGES
    last_bound = INFINITY
    while True:
        event = with_fewer_stages(task.event, stages)
        bound = renyi.epsilon(event, task.delta, claimed)
        is_in_reach = bound - claimed < last_bound - bound
        if bound <= claimed or event == task.event or not is_in_reach:
            return bound
        last_bound = bound
        stages *= 3


def _by_renyi(task: _Task) -> CheckedProof | None:
    """A proof by Rényi DP. The claimed ε is rounded down and the bound up."""
    task.progress("Rényi DP", 0.0)
    with ctx.workprec(PRECISION):
        claimed = ball(task.epsilon).lower()
        bound = _renyi_epsilon(task, claimed)
        if not bound <= claimed:
            return None
    shown = max(float(bound), 0) * (1 + 1e-6)  # raised, so that seven digits do not round it down
    return CheckedProof("Rényi DP", f"ε ≤ {shown:.7g}, in ball arithmetic")


def _readings(event: Event) -> list[Event]:
    """The event with each part that has readings settled in every possible way, unless that makes too many.

    One of the results dominates what happens. Equal parts may come from different releases, so each occurrence takes
    its own reading.
    """
    counts = Counter[Event]()
    for part, count in parts(event):
        counts[part] += count
    settled: list[tuple[Event, ...]] = [()]
    for part, count in counts.items():
        options: list[Event] = [Repeated(part, count)]
        if isinstance(part, Bounded) and part.readings:
            ways = math.comb(len(part.readings) + count - 1, count)
            if len(settled) * ways > MOST_READINGS:
                return [event]
            options = [Composed(chosen) for chosen in combinations_with_replacement(part.readings, count)]
        settled = [(*earlier, option) for earlier in settled for option in options]
    return [Composed(members) for members in settled]


def _by_each_reading(task: _Task, readings: list[Event]) -> CheckedProof | None:
    """A proof of the claim for every one of the readings."""
    proofs = []
    for reading in readings:
        proof = verify(reading, task.epsilon, task.delta, task.progress, task.most_points, renyi_first=task.renyi_first)
        if proof is None:
            return None
        proofs.append(proof)
    hardest = max(proofs, key=lambda proof: proof.points)
    return hardest._replace(detail=f"{hardest.detail}; likewise for each of {len(readings)} readings")


def verify(
    event: Event,
    epsilon: Fraction,
    delta: Fraction,
    progress: AttemptListener = lambda label, share: None,
    most_points: int = MOST_POINTS,
    *,
    renyi_first: bool | None = None,
) -> CheckedProof | None:
    """A proof that the event is (ε, δ)-DP both ways round, for ε > 0. None does not show that the claim is false.

    `renyi_first` only orders the methods. By default Rényi DP is first where some part has no curve of its own.
    """
    task = _Task(event, epsilon, delta, progress, most_points, renyi_first)
    if proof := _by_basic_composition(task):
        return proof
    if delta == 0:
        return None
    readings = _readings(event)
    if len(readings) > 1:
        return _by_each_reading(task, readings)
    if renyi_first is None:
        renyi_first = any(isinstance(part, RENYI_ONLY) for part, _ in parts(event))
    if renyi_first:
        return _by_renyi(task) or _by_curve(task)
    return _beside_pure_parts(task) or _by_profile(task) or _by_curve(task) or _by_renyi(task)


def verify_rho(event: Event, rho: Fraction, delta: Fraction) -> CheckedProof | None:
    """A proof that the event is δ-approximately ρ-zCDP both ways round. None does not show that the claim is false."""
    with ctx.workprec(PRECISION):
        total = rho_if_any(event)
        if total is None or total > rho or failure(event) > delta:
            return None
    summed = "the ρ, and the δ that are set aside," if delta else "the ρ"
    return CheckedProof("zCDP composition", f"{summed} add up to no more than the claim, in exact fractions")
