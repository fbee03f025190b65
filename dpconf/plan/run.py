"""A run of noisy steps over batches. Sample rates and step counts are derived here and nowhere else."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from dpconf.accounting.events import Bounded, Event, Gaussian, GaussianMixture, Unaccounted, either_way, sampled
from dpconf.errors import bad
from dpconf.numbers import COUNT, counted, show
from dpconf.plan.sensitivity import reach_under

SAMPLING_HELP = (
    "How batches are drawn: poisson (each example independently), shuffle (a loader that passes through the data "
    "once an epoch), fixed-size (a fresh random subset each step) or none (the whole dataset each step)."
)


@dataclass(frozen=True)
class Run:
    sampling: str
    rate: Fraction
    steps: int
    steps_per_epoch: Fraction
    dataset_size: int | None = None
    #: Examples in one optimizer step, accumulation included.
    batch: int | None = None

    @property
    def exposures(self) -> int:
        """How many noisy steps can hold one example."""
        return math.ceil(self.steps / self.steps_per_epoch) if self.sampling == "shuffle" else self.steps

    @property
    def derivation(self) -> str:
        if self.sampling == "none":
            return f"{counted(self.steps, 'step')}, each on the whole dataset"
        share = f"{self.batch:,}/{self.dataset_size:,} = " if self.batch else ""
        epochs = f"{show(self.steps / self.steps_per_epoch, 4)} epochs"
        return f"q = {share}{show(self.rate)}, {counted(self.steps, 'step')} ({epochs})"

    def exposure(self, step: Callable[[int], Event], neighbors: str, examples: int = 1) -> Event:
        """One exposure of a unit with this many examples. `step(n)` is a step whose sum moves by n clip norms."""
        whole = step(examples * reach_under(neighbors))
        if self.sampling == "shuffle":
            return self._shuffled(whole, neighbors)
        if self.sampling == "fixed-size":
            return self._fixed_size(step, neighbors, examples, whole)
        return whole if float(self.rate) == 1 else self._poisson(step, neighbors, examples, whole)

    def _shuffled(self, whole: Event, neighbors: str) -> Event:
        """Theorem `shuffled-batches`."""
        if neighbors == "add-remove":
            return Unaccounted(
                "adding or removing an example moves others between shuffled batches, which no theorem here "
                "covers; claim zero-out or replace neighbours, or use Poisson sampling"
            )
        return whole if self.rate == 1 else Bounded((whole,))

    def _if_any_is_drawn(self, event: Event, examples: int) -> Event:
        """Charge for all the unit's examples whenever any of them is in the batch."""
        return sampled(event, min(examples * self.rate, Fraction(1)))

    def _poisson(self, step: Callable[[int], Event], neighbors: str, examples: int, whole: Event) -> Event:
        """Theorems `poisson-sampling` and `gaussian-mixture`."""
        one, replaced = step(1), neighbors == "replace"
        if examples == 1 and not replaced:
            return sampled(one, self.rate)
        if isinstance(one, Gaussian):
            return GaussianMixture(one.mu_squared, examples, self.rate, None, replaced)
        worst = self._if_any_is_drawn(whole, examples)
        return Bounded((either_way(worst) if replaced else worst,), sampled(one, self.rate))

    def _fixed_size(self, step: Callable[[int], Event], neighbors: str, examples: int, whole: Event) -> Event:
        """Theorems `fixed-size-batches` and `gaussian-mixture`. An example that comes in pushes another out."""
        if float(self.rate) == 1:
            return step(2 * examples) if neighbors == "add-remove" else whole
        one, worst = step(2), self._if_any_is_drawn(step(2 * examples), examples)
        if neighbors != "add-remove":
            return Bounded((either_way(worst),), sampled(one if neighbors == "replace" else step(1), self.rate))
        if examples == 1:
            return sampled(one, self.rate)
        if isinstance(one, Gaussian) and self.batch and self.dataset_size:
            return GaussianMixture(one.mu_squared, min(examples, self.dataset_size), self.rate, self.dataset_size)
        return Bounded((worst,), sampled(one, self.rate))


class Exposures(NamedTuple):
    """Consecutive exposures of a run whose noise is the multiplier times `factor`."""

    number: int
    factor: Fraction
    run: Run


def exposures_of(stages: Iterable[tuple[Fraction, Run]]) -> list[Exposures]:
    """An epoch of shuffled batches that spans several stages counts with the least noise among them.

    Another batch size takes another loader, which shuffles afresh, so it begins a new epoch.
    """
    found: list[Exposures] = []
    place, done = Fraction(0), 0
    for factor, run in stages:
        if found and found[-1].run.rate != run.rate:
            place = Fraction(done)
        if place < done:  # this stage begins inside an epoch
            last = found.pop()
            if last.number > 1:
                found.append(last._replace(number=last.number - 1))
            found.append(Exposures(1, min(last.factor, factor), run))
        place += run.steps / run.steps_per_epoch if run.sampling == "shuffle" else run.steps
        if place > done:
            found.append(Exposures(math.ceil(place) - done, factor, run))
        done = math.ceil(place)
    return found


def _check_one_form(sample_rate: Fraction | None, batch_size: int | None, accumulation: int) -> None:
    if sample_rate is not None and batch_size is not None:
        raise bad("sample_rate", "cannot go with `batch_size`", "Keep one: the rate follows from the sizes.")
    if accumulation > 1 and batch_size is None:
        fix = "Give `dataset_size` and `batch_size`, or give the whole batch's rate and drop this."
        raise bad("gradient_accumulation", "needs `batch_size`", fix)


def derive_run(
    sampling: str,
    *,
    sample_rate: Fraction | None = None,
    steps: int | None = None,
    dataset_size: int | None = None,
    batch_size: int | None = None,
    epochs: Fraction | None = None,
    gradient_accumulation: int = 1,
) -> Run:
    _check_one_form(sample_rate, batch_size, gradient_accumulation)
    batch = batch_size and batch_size * gradient_accumulation
    if batch:
        if dataset_size is None:
            raise bad("dataset_size", "is missing", "It is needed with `batch_size`: the number of training examples.")
        if batch > dataset_size:
            raise bad("batch_size", f"makes a batch of {batch:,}, more than the {dataset_size:,} examples")
        rate, per_epoch = Fraction(batch, dataset_size), Fraction(math.ceil(Fraction(dataset_size, batch)))
    elif sample_rate is not None or sampling == "none":
        rate = sample_rate or Fraction(1)
        per_epoch = 1 / rate
    else:
        raise bad("sample_rate", "is missing", "Give it, or give `dataset_size` and `batch_size`.")
    if sampling == "none" and rate != 1:
        fix = "For batches in a fixed order, use shuffle."
        raise bad("sampling", "none means the whole dataset in every step, but the batch is smaller", fix)

    if steps is not None and epochs is not None:
        raise bad("epochs", "cannot go with `steps`", "Keep one.")
    if epochs is not None:
        if batch is None and rate != 1:
            raise bad("epochs", "needs `dataset_size` and `batch_size`", "With `sample_rate`, give `steps`.")
        steps = math.ceil(epochs * per_epoch)
        if steps > COUNT.largest:
            raise bad("epochs", f"makes more than {show(COUNT.largest)} steps")
    if steps is None:
        raise bad("steps", "is missing", "Give the number of optimizer updates, or `epochs`.")
    return Run(sampling, rate, steps, per_epoch, dataset_size, batch)
