"""What training and federated averaging share: clip each contribution, sum a batch, add Gaussian noise, repeat."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from fractions import Fraction
from typing import Annotated, ClassVar, NamedTuple, Self, TypeVar

from pydantic import Field

from dpconf.config.channel import Channel, Noise
from dpconf.config.correlation import CorrelationKeys, read_correlation
from dpconf.config.fields import NUMBER_SCHEMA, Count, Flag, Positive, keyword, reader
from dpconf.config.keys import NoiseKeys, NoisyKeys
from dpconf.config.kind import Facts, Kind, Member
from dpconf.config.noise_schedule import NoiseSchedule, NoiseStage
from dpconf.config.run import Run
from dpconf.config.samplers import KEY_HELP
from dpconf.config.schemes import Schemes
from dpconf.core.batches.base import Phase, SamplerKeys
from dpconf.core.description import Description
from dpconf.core.groups.sequence import Composition, Runs
from dpconf.core.noise import GAUSSIAN
from dpconf.core.noise.base import Mechanism
from dpconf.core.stages.basis import PrivateBasis, PublicBasis
from dpconf.core.stages.training import Loader, TrainingRun
from dpconf.support.errors import bad
from dpconf.support.words import CORRELATIONS, SCHEME_HELP
from dpconf.utility.gradients import GradientNoise, RunNouns

_MAIN = Channel("", (GAUSSIAN,), key="noise_multiplier")
_BASIS = Channel("", (GAUSSIAN,), section="projection", key="noise_multiplier")
_KIND = {"enum": list(CORRELATIONS)}
_LISTS = {
    key: {"type": "array", "items": NUMBER_SCHEMA, "description": SCHEME_HELP[key]}
    for key in ("coefficients", "decays", "weights")
}
_CORRELATION = {
    "type": "object",
    "properties": {"kind": _KIND, "bands": NUMBER_SCHEMA, **_LISTS},
    "required": ["kind"],
    "additionalProperties": False,
}
_StatedMatrix = Annotated[CorrelationKeys, *reader(read_correlation, {"anyOf": [_KIND, _CORRELATION]})]


class Projection(NoiseKeys):
    components: Count = Field(description="How many principal components are kept.")
    basis: Annotated[str, *keyword(("public", "private"))] = Field(
        description="public if it was fitted on public data; private if on this data, which costs budget."
    )
    noise_multiplier: Positive | None = Field(
        default=None, description="The noise on the matrix that a private basis is fitted on."
    )
    centered: Flag | None = Field(
        default=None,
        description="false if the noise is added to XᵀX; true if to the covariance, whose mean is subtracted. "
        "Without it, both are covered.",
    )
    max_vectors_per_unit: Count | None = Field(
        default=None, description="The most vectors of one unit that a private basis is fitted on."
    )


class DescentKeys(NoisyKeys):
    clip_norm: Positive = Field(
        default=Fraction(1), description="The L2 norm that each contribution is scaled down to."
    )
    noise_multiplier: Positive | None = Field(default=None, description="The noise on the sum, in clip norms.")
    noise_schedule: NoiseSchedule | None = None
    dimensions: Count | None = Field(default=None, description="The number of parameters, for the noise's norm.")
    projection: Projection | None = None
    reshuffle: Flag | None = Field(default=None, description=KEY_HELP["reshuffle"])
    max_batch_size: Count | None = Field(default=None, description=KEY_HELP["max_batch_size"])
    clip_count_sigma: Positive | None = Field(default=None, description=SCHEME_HELP["clip_count_sigma"])
    clip_count_centered: Flag | None = Field(default=None, description=SCHEME_HELP["clip_count_centered"])
    correlation: _StatedMatrix | None = Field(default=None, description=SCHEME_HELP["correlation"])

    @property
    def schemes(self) -> Schemes:
        """Each kind has only some of these keys."""
        schemes = Schemes(**{key: getattr(self, key, None) for key in Schemes._fields})
        # Change review mixes the keys of two versions, unread.
        return schemes._replace(correlation=read_correlation(self.correlation) if self.correlation else None)

    @property
    def sampler_keys(self) -> SamplerKeys:
        return SamplerKeys(**{key: getattr(self, key) for key in SamplerKeys._fields})


DescentKeysT = TypeVar("DescentKeysT", bound=DescentKeys)


class Stretch(NamedTuple):
    """Steps that one loader draws, from the start of an epoch."""

    run: Run
    stages: tuple[NoiseStage, ...]


class Descent(Kind[DescentKeysT]):
    mechanisms = (GAUSSIAN,)
    has_simple_cost = False
    nouns: ClassVar[RunNouns]

    def __init__(self, keys: DescentKeysT, facts: Facts, run: Run, members: int, vectors: int | None) -> None:
        """One unit has so many examples or clients, and gives a private basis so many vectors, unless it says."""
        super().__init__(keys, facts)
        self.schemes = keys.schemes
        self.schemes.check(run)
        if keys.correlation and keys.noise_schedule:
            raise bad("noise_schedule", "is not proved with `correlation`", "Keep the noise constant.")
        projection = keys.projection
        if projection and keys.dimensions and projection.components > keys.dimensions:
            raise bad("projection.components", f"is more than the {keys.dimensions:,} dimensions")
        if projection and projection.basis == "public" and projection.noise_multiplier:
            raise bad("projection.noise_multiplier", "is only for a private basis", "Remove it, or say basis: private.")
        self.members = members
        self.has_fixed_noise = keys.clip_count_sigma is not None
        self._vectors = (projection.max_vectors_per_unit if projection else None) or vectors
        self.population = run.dataset_size and run.dataset_size // members
        self.channels = (_MAIN, _BASIS) if projection and projection.basis == "private" else (_MAIN,)
        steady = (NoiseStage(run.steps, Fraction(1)),)
        self._follow(run, [Stretch(run, keys.noise_schedule.stages_of(run.steps) if keys.noise_schedule else steady)])

    def _follow(self, run: Run, stretches: Sequence[Stretch], starts: int = 1) -> None:
        self.run = run
        self.stretches = tuple(stretches)
        self._starts = starts
        keys = self.keys
        self.utility = GradientNoise(
            self.nouns,
            run.rate,
            run.steps,
            run.dataset_size,
            all_steps=self.all_steps,
            first_sigma=keys.clip_norm * stretches[0].stages[0].factor,
            dimensions=keys.dimensions,
            components=keys.projection.components if keys.projection else None,
        )

    @property
    def all_steps(self) -> int:
        """Also those that a unit is kept out of."""
        return self.run.steps

    def choices(self, mechanism: Mechanism | None) -> dict[str, object]:
        if not self.schemes.correlation or not self.schemes.correlation.is_open:
            return {}
        settled = self.schemes.settled(self.run).correlation
        assert settled is not None
        return {"correlation.coefficients": settled.coefficients}

    def reopened(self) -> Self:
        correlation = self.schemes.correlation
        if not correlation or not correlation.bands or "coefficients" not in self.keys.solved:
            return self
        keys = self.keys.model_copy(update={"correlation": replace(correlation, coefficients=None)})
        return type(self)(keys, self.facts)  # type: ignore[call-arg]  # as every registered kind is built

    def as_run(self, summary: Run, stretches: Sequence[Stretch], starts: int, *, holds_all_runs: bool) -> Self:
        """The same release with other steps, in so many starts of its program. Each start fits its own basis."""
        if self.keys.correlation:
            raise bad("observed", "a history does not record correlated noise", "Leave it out.")
        twin = copy(self)
        twin.holds_all_runs = holds_all_runs
        twin._follow(summary, stretches, starts)
        return twin

    def with_stretches(self, stretches: Sequence[Stretch]) -> Self:
        """The same release with its steps in other stages of noise."""
        twin = copy(self)
        twin.stretches = tuple(stretches)
        return twin

    def measure(self, channel: Channel, noise: Noise) -> Description:
        if channel.section and self.keys.projection:
            return PrivateBasis(noise.value, self._vectors, may_be_centred=self.keys.projection.centered is not False)
        sigma = noise.value * self.keys.clip_norm
        loaders = tuple(
            Loader(run.sampler, tuple(Phase(steps, sigma * factor) for steps, factor in stages))
            for run, stages in self.stretches
        )
        plain = TrainingRun(GAUSSIAN, self.keys.clip_norm, 1, self.members, loaders)
        return self.schemes.applied_to(plain, self.run)

    def compile(self, noise: Mapping[str, Noise], members: Sequence[Member]) -> Description:
        run = self.measure(_MAIN, noise[_MAIN.name])
        if self.keys.projection is None:
            return run
        if self.keys.projection.basis == "public":
            return Composition((run, PublicBasis()))
        fits = Runs(self.keys.name, self.measure(_BASIS, noise[_BASIS.name]), self._starts)
        return Composition((run, fits))
