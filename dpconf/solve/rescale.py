"""A solved plan with other noise: scaled, or from the other family. Thresholds keep their δ."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

from dpconf.accounting.search import OutOfRangeError, Probe, least_passing, log_ratio
from dpconf.config.channel import Channel, Noise
from dpconf.config.kind import Kind
from dpconf.config.plan import Plan, Release
from dpconf.core.noise import EXPONENTIAL
from dpconf.core.noise.base import Mechanism
from dpconf.solve.costs import channel_error, threshold_delta
from dpconf.support.numbers import POSITIVE, round_near


def with_least_threshold(kind: Kind[Any], channel: Channel, noise: Noise, delta: Fraction) -> Noise:
    """The noise with the least threshold that costs at most this δ."""
    noise = replace(noise, amount=min(noise.value, POSITIVE.largest / 10**4))  # leaves room for the threshold
    depth = -math.log(delta)
    guess = 1 + float(noise.value) * (depth if noise.mechanism.pure else math.sqrt(2 * depth))
    is_whole = noise.mechanism.needs_grid or noise.mechanism is EXPONENTIAL
    slack = max(1e-4, 2 / guess if is_whole else 0)  # whole numbers are finished off below

    def test(threshold: Fraction) -> Probe:
        spent = threshold_delta(kind, channel, replace(noise, threshold=threshold))
        # δ falls exponentially in the threshold, so its logarithm is the part that follows a power law.
        return Probe(spent <= delta, log_ratio(math.log(delta) / math.log(min(spent, Fraction(1, 2))), 1), slack)

    try:
        threshold = least_passing(test, guess).value
    except OutOfRangeError as limit:
        threshold = Fraction(1) if limit.all_pass else POSITIVE.largest
    if is_whole:
        threshold = Fraction(math.ceil(threshold))
        stride = 1
        while stride and threshold < 10**6:
            if stride < threshold and test(threshold - stride).passes:
                threshold -= stride
                stride *= 2
            else:
                stride //= 2
    return replace(noise, threshold=threshold)


def _with_amount(release: Release, channel: Channel, before: Noise, after: Noise) -> Noise:
    after = replace(after, amount=min(max(after.value, POSITIVE.smallest), POSITIVE.largest))
    if channel.needs_threshold and (spent := threshold_delta(release.kind, channel, before)) < Fraction(1, 2):
        return with_least_threshold(release.kind, channel, after, spent)
    return after


def rescaled_release(release: Release, factor: Fraction) -> Release:
    return release.with_noise(
        lambda inner, channel, noise: _with_amount(inner, channel, noise, replace(noise, amount=noise.value * factor))
    )


def rescaled(plan: Plan, factor: Fraction) -> Plan:
    """The plan with all its noise multiplied by one factor."""
    return replace(plan, releases=tuple(rescaled_release(release, factor) for release in plan.releases))


def _counterpart(channel: Channel, noise: Noise, pure: bool) -> Mechanism | None:
    """The same sort of noise from the other family. A threshold's own noise is left alone: its tail matters too."""
    if noise.mechanism.pure == pure or channel.needs_threshold:
        return None
    options = (other for other in channel.mechanisms if other.needs_grid == noise.mechanism.needs_grid)
    return next((other for other in options if other.pure == pure), None)


def swappable(release: Release, *, pure: bool) -> bool:
    return any(_counterpart(channel, release.noise[channel.name], pure) for channel in release.kind.channels)


def in_family(release: Release, *, pure: bool) -> Release:
    """The release with Laplace-like or Gaussian-like noise of the same error, wherever it can have that."""

    def change(inner: Release, channel: Channel, noise: Noise) -> Noise:
        if (mechanism := _counterpart(channel, noise, pure)) is None:
            return noise
        swapped, error = replace(noise, chosen=mechanism), channel_error(inner.kind, channel, noise)
        for _ in range(2):  # error goes with the noise squared, and nearly so for discrete noise
            ratio = error / (channel_error(inner.kind, channel, swapped) or error or 1)
            factor = min(max(math.sqrt(ratio), 0.5), 2) if mechanism.needs_grid else math.sqrt(ratio)
            swapped = _with_amount(
                inner,
                channel,
                noise,
                replace(swapped, amount=round_near(swapped.value * factor)),
            )
        return swapped

    return release.with_noise(change) if any(swappable(inner, pure=pure) for inner in release.walk()) else release


def with_family(plan: Plan, *, pure: bool) -> Plan:
    return replace(plan, releases=tuple(in_family(release, pure=pure) for release in plan.releases))
