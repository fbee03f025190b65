"""The Rényi divergence of a sampled Gaussian, by rigorous integration.

Its moment is E[(1 − q + q·X)^α], for the Gaussian's likelihood ratio X = e^(μ·Z − μ²/2). That is for removing the
unit, which is the worse way (Mironov, Talwar and Zhang 2019; theorem `renyi-composition`).
"""

import heapq
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from flint import acb, arb

from dpconf.verify.balls import ONE, ZERO, above, ball, least, normal_tail

#: Quadrature covers Z between these ends at most. What lies outside the range is bounded apart. It aims for an error
#: of this share of the moment's excess over 1, or this much, and the error that is reached is inside the ball.
_LEFT_END = -14
_FARTHEST_QUADRATURE = 40
_EXCESS_SHARE = 1e-9
_INTEGRAL_TOLERANCE = 2.0**-90
#: Chords are refined until none errs by this share of the divergence, or until there are so many.
_CHORD_TOLERANCE = 1e-8
_MOST_CHORDS = 300
#: Minkowski's bound serves alone if it is tight to about e to the minus this, or if the range would be this long.
_MINKOWSKI_LEAD = 14
_LONGEST_RANGE = 1e5

#: From z to a ball around α·ln(1 − q + q·X), which is convex in z.
_LogPower = Callable[[float], arb]


class _Chord(NamedTuple):
    """A part of the range. The one that errs most sorts first."""

    #: It only steers.
    negated_error: arb
    left: float
    right: float
    #: At least that part of the moment.
    moment: arb


def _chord(log_power: _LogPower, left: float, right: float) -> _Chord:
    """A convex function lies below its chord, and E[e^(s·Z); a < Z < b] = e^(s²/2)·P(a − s < Z < b − s)."""
    slope = (log_power(right) - log_power(left)) / (arb(right) - left)
    low = left - slope
    high = right - slope
    chance = normal_tail(low) - normal_tail(high) if low > 0 else normal_tail(-high) - normal_tail(-low)
    moment = above((log_power(left) - slope * left + slope * slope / 2).exp() * chance)
    gap = (log_power(left) + log_power(right)) / 2 - log_power((left + right) / 2)
    return _Chord(-above(moment * gap.min(ONE)), left, right, moment)


def _by_chords(log_power: _LogPower, left: float, right: float) -> arb:
    """At least the part of the moment between two points.

    Far out, the power and the density are both steep and nearly cancel, which quadrature in balls is slow to see.
    """
    chords = [_chord(log_power, left, right)]
    while True:
        moment = sum((chord.moment for chord in chords), ZERO)
        allowed = _CHORD_TOLERANCE * (1 + moment) * moment.log1p() + _INTEGRAL_TOLERANCE
        if -chords[0].negated_error < allowed or len(chords) >= _MOST_CHORDS:
            return moment
        worst = heapq.heappop(chords)
        middle = (worst.left + worst.right) / 2
        heapq.heappush(chords, _chord(log_power, worst.left, middle))
        heapq.heappush(chords, _chord(log_power, middle, worst.right))


def _by_quadrature(q: arb, mu: arb, order: arb, right: float) -> arb:
    """A ball around the part of the moment from `_LEFT_END` to `right`."""

    def integrand(z: acb, analytic: bool) -> acb:
        ratio = 1 + q * (mu * z - mu**2 / 2).expm1()
        return (order * ratio.log(analytic=analytic) - z * z / 2).exp()

    rough_excess = float(order * (order - 1) * (q * mu) ** 2 / 2)
    tolerance = max(_EXCESS_SHARE * min(rough_excess, 1), _INTEGRAL_TOLERANCE)
    integral = acb.integral(integrand, _LEFT_END, right, rel_tol=tolerance, abs_tol=tolerance)
    return integral.real / (2 * arb.pi()).sqrt()


def _within_range(q: arb, mu: arb, order: arb, right_end: float) -> arb:
    """At least the part of the moment from `_LEFT_END` to `right_end`."""
    if right_end <= _FARTHEST_QUADRATURE:
        return _by_quadrature(q, mu, order, right_end)

    @cache
    def log_power(z: float) -> arb:
        return order * (q * (mu * z - mu**2 / 2).expm1()).log1p()

    far = _by_chords(log_power, _FARTHEST_QUADRATURE, right_end)
    near = _chord(log_power, _LEFT_END, _FARTHEST_QUADRATURE).moment
    if not near < _CHORD_TOLERANCE * far:
        near = _by_quadrature(q, mu, order, _FARTHEST_QUADRATURE)
    return near + far


def sampled_gaussian(rate: Fraction, mu_squared: Fraction, tilt: arb) -> arb:
    """At least the divergence of order 1 + tilt, both ways round."""
    q = ball(rate)
    mu = ball(mu_squared).sqrt()
    order = tilt + 1
    growth = tilt * mu**2 / 2
    minkowski = order * (q * growth.expm1()).log1p() / tilt
    if growth > (order / q).log() + _MINKOWSKI_LEAD or order * mu > _LONGEST_RANGE:
        return minkowski

    right_end = float(order * mu + (2 * order * growth + 200).sqrt())  # leaves about e⁻¹⁰⁰ beyond it
    # Left of the range 1 − q + q·X is at most 1, and right of it at most X.
    left_tail = normal_tail(arb(-_LEFT_END))
    right_tail = (order * growth).exp() * normal_tail(right_end - order * mu)
    return least(minkowski, (_within_range(q, mu, order, right_end) + (left_tail + right_tail)).log() / tilt)
