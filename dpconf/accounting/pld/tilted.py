"""Composition by FFT on one uniform grid, with the masses tilted by e^(λ·loss).

The tilt puts the masses that decide δ in the bulk, where they keep their digits. Round-off, wrap-around and cut
tails are all bounded and counted against the end of the bracket that they could falsify.
"""

import math
from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, rfft

from dpconf.accounting.bound import Bracket
from dpconf.accounting.pld.discretise import NEGLIGIBLE, least_epsilon
from dpconf.accounting.pld.lattice import Placed, place
from dpconf.accounting.pld.layout import Layout
from dpconf.accounting.pld.pairs import Array
from dpconf.accounting.pld.stacks import Stack

#: Frequencies whose magnitude has fallen below this are dropped, and charged as round-off.
_FAINT = 1e-20
_AT_ONCE = 1 << 16
# glibc hands freed blocks back to the system until it has seen a larger one go. Faulting them in again at every call
# would take a third of the time.
np.empty(1 << 21)


class Factor(NamedTuple):
    """The spectra of some steps, by row, step and frequency."""

    spectrum: NDArray[np.complex128]
    placed: Placed


class Reading(NamedTuple):
    bracket: Bracket
    #: Whether the error budgets were too small to matter, so that a finer grid alone narrows the bracket.
    clean: bool


class Composition:
    """A product of spectra that can be read after any factor. Without the lower end it takes a third of the work."""

    def __init__(self, layout: Layout, *, with_lower: bool = True) -> None:
        self._layout, self._rows = layout, 3 if with_lower else 1
        # Each FFT coefficient of masses that sum to 1 is off by at most this, after Higham's bound
        # (docs/mathematics.md); the constant term covers rounding in the masses and in the power.
        self._round_off = (8 * math.log2(layout.size) + 64) * 2.0**-53
        #: The frequencies that are left, and for each row and each of them: the log of the product's magnitude, its
        #: angle, the log of a bound on the magnitude, and how much an error in one factor could add to it.
        self._alive: NDArray[np.intp] | None = None
        self._sums = np.zeros((4, self._rows, 1))
        self._origin, self._log_norm, self._log_guard = np.zeros((3, self._rows))
        self._infinite = 0.0
        #: The latest factor, and what it added to the sums.
        self._latest: tuple[Factor, Array] | None = None

    @property
    def width(self) -> int:
        """How many frequencies it holds."""
        return int(self._sums.shape[-1])

    def copy(self) -> "Composition":
        """`multiply` replaces arrays rather than changing them, so a shallow copy keeps this state."""
        state = copy(self)
        state._latest = None  # it would keep a whole spectrum alive
        return state

    def factors(self, stack: Stack) -> Iterator[Factor]:
        size = self._layout.size
        height = max(_AT_ONCE // (self._rows * size), 1)
        for whole in place(stack, self._layout, self._rows):
            for start in range(0, len(whole.counts), height):
                placed = whole.some(slice(start, start + height))
                shape = placed.masses.shape[:2]
                slots = placed.places + size * np.arange(shape[0] * shape[1]).reshape(*shape, 1)
                masses = np.bincount(slots.ravel(), placed.masses.ravel(), size * shape[0] * shape[1])
                yield Factor(rfft(masses.reshape(*shape, size)), placed)

    def _drop_faint(self, log_envelope: Array) -> NDArray[np.intp]:
        """Drops the frequencies that one more factor with this bound leaves faint, and tells which are kept."""
        assert self._alive is not None
        kept = np.flatnonzero(~((self._sums[2] + log_envelope).max(axis=0) <= math.log(_FAINT)))
        if len(kept) < self.width:
            self._alive, self._sums = self._alive[kept], self._sums[..., kept]
        return kept

    def _summands(self, factor: Factor) -> Array:
        if self._latest and self._latest[0] is factor:
            summands = self._latest[1]
            kept = self._drop_faint(summands[2])
            return summands[..., kept] if len(kept) < summands.shape[-1] else summands
        spectrum, counts = factor.spectrum, factor.placed.counts
        if self._alive is None:
            # No true magnitude passes 1, so one step that is faint enough by itself settles a frequency.
            first = spectrum[:, counts.argmax()]
            least = max(_FAINT ** (1 / counts.max()) - 2 * self._round_off, 0)
            self._alive = np.flatnonzero(~((first.real**2 + first.imag**2).max(axis=0) < least**2))
            self._sums = np.zeros((4, self._rows, len(self._alive)))
        spectrum = spectrum[..., self._alive]
        envelope = np.sqrt(spectrum.real**2 + spectrum.imag**2) + self._round_off
        kept = self._drop_faint(log_envelope := counts @ np.log(envelope))
        spectrum = spectrum[..., kept]
        log_size = counts @ np.log(np.abs(spectrum) + 1e-300)
        angle = counts @ np.arctan2(spectrum.imag, spectrum.real)
        return np.array([log_size, angle, log_envelope[:, kept], counts @ (1 / envelope[..., kept])])

    def multiply(self, factor: Factor) -> None:
        counts, *_, origin, log_norm, log_guard, infinite = factor.placed
        summands = self._summands(factor)
        self._latest, self._sums = (factor, summands), self._sums + summands
        self._origin = self._origin + origin @ counts
        self._log_norm = self._log_norm + log_norm @ counts
        self._log_guard = self._log_guard + log_guard @ counts
        self._infinite += float(infinite @ counts)

    def add(self, stack: Stack) -> None:
        for factor in self.factors(stack):
            self.multiply(factor)

    def read(self, delta: float, floor: float = 0.0) -> Reading:
        """Losses below `floor` are not looked at. That is quicker, and if ε is below it the bracket is merely wide."""
        step, size, tilt, guard = self._layout.step, self._layout.size, self._layout.tilt, self._layout.guard
        log_size, angle, log_envelope, sensitivity = self._sums
        spectrum = np.zeros((self._rows, size // 2 + 1), dtype=complex)
        spectrum[:, self._alive] = np.exp(log_size + 1j * angle)
        wrapped = irfft(spectrum, size)
        error = 2 * self._round_off * (np.exp(log_envelope) * (sensitivity + 1)).sum(axis=1) / size + 2 * _FAINT

        # The window ends where the guard's Chernoff bound leaves a negligible part of δ above it.
        log_delta, width = math.log(delta), size * step
        top = float(self._log_guard[0] - log_delta - math.log(NEGLIGIBLE)) / guard
        if not math.isfinite(top + self._origin.sum()):
            return Reading(Bracket(), False)
        length = max(min(size, math.ceil((top - floor) / step) + 4), 1)  # losses below 0 never count
        offsets = step * np.arange(length, dtype=float)

        def window(row: int, sign: int) -> tuple[Array, Array]:
            """A row's losses, and its masses in units of δ with the round-off added or taken away."""
            start = math.ceil((top - self._origin[row]) / step) - length
            loss, first = self._origin[row] + step * start + offsets, start % size
            masses = np.concatenate(
                (wrapped[row, first : first + length], wrapped[row, : max(first + length - size, 0)])
            )
            masses = np.maximum(masses + sign * error[row], 0)
            untilt = (self._log_norm[row] - log_delta) - tilt * loss
            if untilt[0] > 500 or untilt[-1] < -500:
                untilt = untilt.clip(-500 if sign > 0 else -np.inf, 500)
            return loss, masses * np.exp(untilt)

        # Wrap-around only adds mass inside the window, which is safe for the upper end.
        loss, p = window(0, +1)
        left = 1 - NEGLIGIBLE - self._infinite / delta
        upper = max(float(loss[0]), least_epsilon(loss, p, p, left)) if left > 0 else math.inf
        if self._rows == 1:
            return Reading(Bracket(0.0, upper), False)

        # The attack guesses "present" when the labels sum to a threshold or more; mass that wrapped into P is paid for.
        labels, p = window(1, -1)
        from_below = math.exp(min(-tilt * width - log_delta, 600))
        from_above = np.exp((self._log_guard[1] - (guard - tilt) * width - log_delta) - guard * labels)
        allowed = 1 + from_below + from_above
        allowed[: labels.searchsorted((self._log_norm[1:].max() - log_delta - 500) / tilt, "right")] = np.inf
        lower = least_epsilon(labels, p, window(2, +1)[1], allowed)

        near = min(int(labels.searchsorted(upper)), length - 1)
        noise = error[0] / -math.expm1(-tilt * step) * np.exp(self._log_norm[0] - tilt * upper - log_delta)
        return Reading(Bracket(lower, upper), bool(noise + from_above[near] < 1e-4 and upper > loss[0]))
