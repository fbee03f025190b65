"""Search the ways of sharing a budget among a plan's releases for the one with the least error."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache
from itertools import compress

from dpconf.accounting.accountant import TOLERANCE, estimated_bound
from dpconf.accounting.bound import Bound, Method
from dpconf.accounting.calibrate import ROUGH, Accountant
from dpconf.accounting.guess import STEEPEST, slope_at
from dpconf.accounting.search import OutOfRangeError, Probe, least_passing, log_ratio
from dpconf.config.channel import Channel, Noise
from dpconf.config.kind import Kind
from dpconf.config.plan import Plan, Release
from dpconf.config.uncovered import own_gaps
from dpconf.core.events import Event
from dpconf.solve.allocate import PURE, THRESHOLDS, Allocation, weighted_error
from dpconf.solve.goal import BudgetGoal, Goal
from dpconf.solve.mechanisms import assignments, with_mechanisms
from dpconf.solve.sketch import accounting_work, sketched_event, sketched_plan
from dpconf.support.errors import InputError, Problem
from dpconf.support.numbers import POSITIVE, round_up
from dpconf.wording.gaps import gap_text

#: The bracket's width while candidates are only being ranked.
RANKING = 3e-3
#: Candidates tried while tuning biases, times the plan's channels.
_EFFORT = 400
_MOST_TRIALS = 24
#: The same, times the `accounting_work` of one. Plans that are slow to account still get a few.
_TUNING_WORK = 550
_LEAST_TRIALS = 3
#: From this work on, a plan is heavy. If Rényi DP loses on its first candidate, the others are ranked without it.
_HEAVY_WORK = 15
#: A candidate must have at most this share of another's error to beat it, and at most this multiple to be tuned too.
_BETTER = 0.998
_CONTENDING = 1.5
#: A bound this many times below the goal says little of where the goal is met.
_FAR_BELOW = 8
#: The share by which a challenger's noise may be too high. Its error goes with the square.
_LEVEL_SLACK = (1 - _BETTER) / 4
#: A step in ln ε of this size shows the slope well enough for the next challenger.
_TELLING_ROOM = 0.02
#: Calibrating leaves ε below this share of the goal only where ε jumps.
_WELL_SHORT = 0.99
#: With δ > 0 and this many channels, even the ε of Laplace noise add in squares.
_MANY = 60
#: Under a ledger, thresholds leave the noise half of the δ that the plan claims for itself.
_MOST_OF_DELTA = Fraction(1, 2)

_PlanAt = Callable[[Fraction], Plan]


@dataclass(frozen=True)
class Candidate:
    """One way to solve the plan and, once run, its result. A lower score is better."""

    open_plan: Plan
    power: int
    biases: dict[Hashable, float] = field(default_factory=dict)
    solved: Plan | None = None
    level: Fraction | None = None
    #: (ε that the targets need, if that decides; weighted error)
    score: tuple[float, float] = (math.inf, math.inf)

    @property
    def merit(self) -> float:
        return self.score[0] or self.score[1]

    @property
    def is_heavy(self) -> bool:
        return self.solved is not None and accounting_work(self.solved) > _HEAVY_WORK

    def beats(self, other: "Candidate") -> bool:
        """By more than the accountant's own jitter, or by meeting a goal that the other misses."""
        if bool(self.score[0]) != bool(other.score[0]):
            return not self.score[0]
        return self.merit < _BETTER * other.merit


def noises_of(plan: Plan) -> Iterator[tuple[Release, Channel, Noise]]:
    for release in plan.walk():
        yield from ((release, channel, release.noise[channel.name]) for channel in release.kind.channels)


class PlanSearch:
    """Without a goal, it looks for the least ε."""

    def __init__(self, plan: Plan, goal: Goal | None) -> None:
        self._plan, self._goal = plan, goal
        self._limit = plan.header.privacy.limit
        self._delta = self._limit.delta_for_epsilon
        outright = goal.outright_delta if goal else None
        self._has_own_key_delta = outright is not None
        self._key_delta = self._limit.delta
        if outright is not None:
            self._key_delta = min(outright, self._key_delta, self._delta * _MOST_OF_DELTA)
        self._channels = sum(1 for _ in noises_of(plan))
        self._open = sum(noise.amount is None for _, _, noise in noises_of(plan))
        self._thresholds = any(channel.needs_threshold for _, channel, _ in noises_of(plan))
        lifetimes = plan.without_check.lifetimes()
        self._is_one_run = sum(runs for _, runs in lifetimes) == plan.header.privacy.neighbors.contributors == 1
        self._constrained = self._open < self._channels or self._thresholds
        self._constrained |= any(leaf.target or leaf.is_declared or leaf.kind.has_fixed_noise for leaf in plan.leaves)
        self._trials_left = min(_EFFORT // max(self._channels, 1), _MOST_TRIALS)
        self._ranking = RANKING if self._open > 1 else TOLERANCE
        #: Where noise is shared out, the winner is calibrated again in any case, so estimates can rank.
        self._ranking_goal = goal
        if self._open > 1 and isinstance(goal, BudgetGoal):
            self._ranking_goal = replace(goal, account=estimated_bound)
        #: How ln ε changed with ln level for the latest challenger.
        self._slope: float | None = None

    def _plans(self, trial: Candidate) -> _PlanAt:
        return cache(Allocation(trial.open_plan, self._key_delta, trial.power, trial.biases).plan_at)

    def _run(
        self, trial: Candidate, goal: Goal | None, tolerance: float, event_of: Callable[[Plan], Event]
    ) -> Candidate:
        plan_at = self._plans(trial)
        least = plan_at(POSITIVE.largest)
        if goal is None or (self._constrained and not goal.is_met(event_of(least))):
            needed = self._limit.proved(event_of(least), tolerance).upper
            return replace(trial, solved=least, score=(max(needed, 1e-300), 0.0))
        if not self._open:
            return replace(trial, solved=least, score=(0.0, weighted_error(least)))
        return _calibrated(trial, goal, plan_at, tolerance, event_of)

    def _ranked(self, trial: Candidate) -> Candidate:
        return self._run(trial, self._ranking_goal, self._ranking, sketched_event)

    def _challenger(self, trial: Candidate, error: float, goal: BudgetGoal) -> Candidate | None:
        """The trial once run, unless it overspends even with this much error. Most do, which one bound shows."""
        plan_at = self._plans(trial)

        def errs_as_much(level: Fraction) -> Probe:
            excess = -log_ratio(weighted_error(plan_at(level)), error)
            return Probe(excess <= 0, excess, 1 - _BETTER)

        try:
            level = least_passing(errs_as_much, trial.level or 1, slope=-2).value
        except OutOfRangeError as limit:
            return None if limit.all_pass else self._ranked(trial)
        tolerance = self._ranking if trial.level else ROUGH
        far_below = float(goal.epsilon) / _FAR_BELOW
        bound = goal.account(sketched_event(plan_at(level)), goal.delta, tolerance, far_below)
        if not bound.proves(goal.epsilon):
            return None
        if bound.upper <= far_below:
            return _calibrated(replace(trial, level=None), goal, plan_at, self._ranking, sketched_event)
        return self._calibrated_from(replace(trial, level=level), -log_ratio(bound.upper, goal.epsilon), goal, plan_at)

    def _calibrated_from(self, trial: Candidate, room: float, goal: BudgetGoal, plan_at: _PlanAt) -> Candidate:
        """The trial once run, given that at its present level ln ε lies this far below the goal."""
        level = trial.level
        assert level is not None
        slope = self._slope or slope_at(lambda level: sketched_event(plan_at(level)), level, goal.delta)
        start = round_up(level * math.exp(room / slope))
        goal = replace(goal, slack=-slope * _LEVEL_SLACK, slope=slope)
        found = _calibrated(replace(trial, level=start), goal, plan_at, self._ranking, sketched_event)
        if found.level and room > _TELLING_ROOM and found.level < level:
            self._slope = min(max(room / math.log(found.level / level), STEEPEST), -1.0)
        return found

    def _goal_near(self, solved: Plan) -> Goal | None:
        """The goal for ranking plans like this one: without Rényi DP, if that loses here."""
        goal = self._ranking_goal
        if not isinstance(goal, BudgetGoal):
            return goal
        bound = goal.account(sketched_event(solved), goal.delta, self._ranking, 0.0)
        return replace(goal, account=_by_pairs(goal.account)) if bound.found_by is Method.LOSS_DISTRIBUTION else goal

    def _starts(self) -> Iterator[Candidate]:
        best_mixed = math.inf
        least_error = math.inf
        goal = self._ranking_goal
        for number, pure in enumerate(assignments(self._plan, self._delta)):
            plan = with_mechanisms(self._plan, pure)
            if not number:
                _require_accounted(sketched_plan(plan.with_noise(_stand_in)))
            all_pure = all(noise.mechanism.pure for _, _, noise in noises_of(plan) if noise.amount is None)
            adds_up = not self._delta or (all_pure and self._open < _MANY)
            adds_in_squares = self._delta and (not all_pure or self._open > 1)
            for power in compress((1, 2), (adds_up, adds_in_squares)):
                # Laplace noise needs almost none of δ for itself until much is composed.
                # Gaussian noise shares its δ with a threshold, if nothing else is released.
                odds = 1e4 if power == 1 or self._is_one_run or self._has_own_key_delta else 1.0
                biases: dict[Hashable, float] = {THRESHOLDS: odds} if self._thresholds else {}
                trial = Candidate(plan, power, biases)
                if isinstance(goal, BudgetGoal) and self._open and 0 < least_error < math.inf:
                    trial = self._challenger(trial, _CONTENDING * least_error, goal) or trial
                else:
                    trial = self._ranked(trial)
                    if trial.solved and trial.level and trial.is_heavy:
                        goal = self._goal_near(trial.solved)
                least_error = least_error if trial.score[0] else min(least_error, trial.merit)
                yield trial
            if number > 1 and trial.merit >= best_mixed:
                return
            best_mixed = trial.merit if number else best_mixed

    def _knobs(self, trial: Candidate) -> list[Hashable]:
        if self._goal is None:  # the targets alone set the noise, and a threshold would only ever rise
            return []
        knobs: list[Hashable] = [THRESHOLDS] if self._thresholds and not self._has_own_key_delta else []
        if self._open > 1:
            if len({noise.mechanism.pure for _, _, noise in noises_of(trial.open_plan) if noise.amount is None}) > 1:
                knobs.append(PURE)
            knobs += [release.kind for release in trial.open_plan.walk() if not release.kind.has_simple_cost]
        return knobs

    def _pushed(self, best: Candidate, knob: Hashable, factor: float, goal: Goal | None) -> Candidate:
        """Keep multiplying one bias for as long as that helps."""
        while self._trials_left > 0:
            self._trials_left -= 1
            biases = best.biases | {knob: best.biases.get(knob, 1.0) * factor}
            if isinstance(goal, BudgetGoal) and best.level and best.merit and not best.score[0]:
                trial = self._challenger(replace(best, biases=biases), _BETTER * best.merit, goal)
            else:
                trial = self._ranked(replace(best, biases=biases))
            if trial is None or not trial.beats(best):
                break
            best = trial
        return best

    def _tuned(self, best: Candidate) -> Candidate:
        """A pattern search over the biases."""
        knobs = self._knobs(best)
        if not (knobs and self._trials_left and best.solved):
            return best
        goal = self._goal_near(best.solved) if best.level else self._ranking_goal
        for stride in (4.0, 2.0):
            for knob in knobs:
                raised = self._pushed(best, knob, stride, goal)
                best = self._pushed(best, knob, 1 / stride, goal) if raised is best else raised
        return best

    def _is_at_a_jump(self, solved: Plan) -> bool:
        """Whether a whole-number threshold holds the plan well short of its goal, which the solver then fills.

        Finding that jump to six digits would take many bounds, and give the same thresholds.
        """
        goal = self._goal
        if not (self._thresholds and isinstance(goal, BudgetGoal)):
            return False
        short = _WELL_SHORT * float(goal.epsilon)
        is_short = estimated_bound(sketched_event(solved), goal.delta, self._ranking, short).upper <= short
        return is_short and goal.is_met(solved.event)

    def winner(self) -> Candidate:
        """The best candidate by their sketches."""
        starts = list(self._starts())
        ranked = sorted((trial for trial in starts if trial.solved), key=lambda trial: trial.score)
        assert ranked[0].solved is not None
        affordable = max(int(_TUNING_WORK / accounting_work(ranked[0].solved)), _LEAST_TRIALS)
        self._trials_left = min(self._trials_left, affordable)
        contenders = [trial for trial in ranked[:2] if trial.merit <= _CONTENDING * ranked[0].merit]
        best = min(map(self._tuned, contenders), key=lambda trial: trial.score)
        return self._with_other_mechanisms(best, starts)

    def _with_other_mechanisms(self, best: Candidate, starts: list[Candidate]) -> Candidate:
        """Tuning may shift so much of the budget that the mechanisms of another start now do better."""
        is_shifted = any(isinstance(knob, Kind) for knob in best.biases)
        if not (is_shifted and best.solved and best.level and best.merit) or best.score[0]:
            return best
        goal = self._goal_near(best.solved)
        if isinstance(goal, BudgetGoal):
            for plan in [start.open_plan for start in starts if start.power == best.power]:
                if plan is not best.open_plan:
                    trial = self._challenger(replace(best, open_plan=plan), _BETTER * best.merit, goal)
                    best = trial if trial and trial.beats(best) else best
        return best

    def with_own_mechanisms(self, earlier: Candidate) -> Candidate:
        """The winner for the same plan with fewer mechanisms chosen, run again with those that this plan has."""
        chosen = {
            (release.kind, channel.name): noise.chosen for release, channel, noise in noises_of(earlier.open_plan)
        }

        def choose(release: Release, channel: Channel, noise: Noise) -> Noise:
            return replace(noise, chosen=noise.chosen or chosen[release.kind, channel.name])

        return self._ranked(Candidate(self._plan.with_noise(choose), earlier.power, earlier.biases))

    def finished(self, best: Candidate) -> Candidate:
        """The candidate, run on the plan's own event at the usual tolerance."""
        assert best.solved is not None
        if self._ranking == TOLERANCE and sketched_event(best.solved) == best.solved.event:
            return best
        if self._goal and best.level and not best.score[0]:
            if self._is_at_a_jump(best.solved):
                return best
            final = _calibrated(best, self._goal, self._plans(best), TOLERANCE, _own_event)
            if not final.score[0]:
                return final
        return self._run(best, self._goal, TOLERANCE, _own_event)


def _own_event(plan: Plan) -> Event:
    return plan.event


def _by_pairs(account: Accountant) -> Accountant:
    """For the neighbours of a candidate on which Rényi DP lost."""

    def bound(event: Event, delta: Fraction, tolerance: float, enough: float, *, pairs_suffice: bool = True) -> Bound:
        return account(event, delta, tolerance, enough, pairs_suffice=True)

    return bound


def _calibrated(
    trial: Candidate, goal: Goal, plan_at: _PlanAt, tolerance: float, event_of: Callable[[Plan], Event]
) -> Candidate:
    """The trial at the least level of noise that meets the goal."""
    try:
        level = goal.least_noise(lambda level: event_of(plan_at(level)), tolerance, trial.level)
    except OutOfRangeError as limit:
        if limit.all_pass:
            raise goal.needs_no_noise() from None
        return replace(trial, solved=plan_at(POSITIVE.largest), score=(math.inf, 0.0))
    return replace(trial, solved=plan_at(level), level=level, score=(0.0, weighted_error(plan_at(level))))


def _stand_in(release: Release, channel: Channel, noise: Noise) -> Noise:
    """Any noise will do to see whether a theorem applies."""
    threshold = noise.threshold or channel.trial_threshold(1)
    return replace(noise, amount=Fraction(1), threshold=threshold)


def _require_accounted(plan: Plan) -> None:
    for release in reversed(list(plan.walk())):
        for where, gap in own_gaps(release):
            cause, remedy = gap_text(gap)
            raise InputError(Problem(f"{where} cannot be accounted: {cause}", remedy, line=release.node.line))
