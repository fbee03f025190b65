"""Each library's way to answer the benchmark's questions. It is imported inside that library's own environment.

A part is ("sampled", σ, q, count), ("gaussian", σ, 1, count) or ("laplace", scale, 1, count), at sensitivity 1.
`grid` is the library's own accuracy setting, and None leaves it at its default. Every ε is the library's upper bound.
"""

import functools
import math
import operator
from itertools import accumulate

LEAST_SIGMA, MOST_SIGMA = 0.4, 100


def bisect(epsilon_at, target):
    """Until σ is known to 0.02%, which leaves the grid about half of the 0.1% on ε."""
    low, high = LEAST_SIGMA, MOST_SIGMA
    while high > low * 1.0002:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if epsilon_at(middle) <= target else (middle, high)
    return high


def combined(laws, combine, grid):
    """One after another, as the libraries do it; or, when tuned, in pairs, which is much faster."""
    while grid and len(laws) > 2:
        laws = [*map(combine, laws[::2], laws[1::2]), *laws[len(laws) // 2 * 2 :]]
    return functools.reduce(combine, laws)


def require_gaussian(parts):
    if any(part[0] == "laplace" for part in parts):
        raise NotImplementedError


class Library:
    #: Whether its setting is an error on ε rather than a grid step.
    takes_error = False

    def sigma(self, rate, steps, epsilon, delta, grid):
        return bisect(lambda sigma: self.epsilon([("sampled", sigma, rate, steps)], delta, grid), epsilon)


class Dpconf(Library):
    def __init__(self):
        import dpconf

        self.dpconf = dpconf

    def epsilon(self, parts, delta, grid):
        if len(parts) == 1:
            _, sigma, rate, steps = parts[0]
            return self.dpconf.compute_epsilon(sigma=sigma, sample_rate=rate, steps=steps, delta=delta).upper
        keys = {"sampled": "sigma", "gaussian": "sigma", "laplace": "scale"}
        releases = [{keys[kind]: noise, "sample_rate": rate, "steps": count} for kind, noise, rate, count in parts]
        return self.dpconf.compose(releases, delta=delta).upper

    def checkpoints(self, part, count, delta, grid):
        _, sigma, rate, steps = part
        found = self.dpconf.epsilon_by_step(
            sigma=sigma, sample_rate=rate, steps=steps * count, delta=delta, points=count
        )
        return [bound.upper for bound in found.values()]

    def sigma(self, rate, steps, epsilon, delta, grid):
        return self.dpconf.solve_sigma(epsilon=epsilon, delta=delta, sample_rate=rate, steps=steps).sigma


class DpAccounting(Library):
    def __init__(self):
        import dp_accounting

        self.dp = dp_accounting

    def _law(self, part, grid):
        kind, noise, rate, count = part
        laws, step = self.dp.pld.privacy_loss_distribution, {"value_discretization_interval": grid or 1e-4}
        make = laws.from_laplace_mechanism if kind == "laplace" else laws.from_gaussian_mechanism
        law = make(noise, sampling_prob=rate, **step)
        return law.self_compose(count) if count > 1 else law

    def epsilon(self, parts, delta, grid):
        laws = [self._law(part, grid) for part in parts]
        return combined(laws, lambda whole, law: whole.compose(law), grid).get_epsilon_for_delta(delta)

    def checkpoints(self, part, count, delta, grid):
        wholes = accumulate([self._law(part, grid)] * count, lambda whole, law: whole.compose(law))
        return [whole.get_epsilon_for_delta(delta) for whole in wholes]

    def sigma(self, rate, steps, epsilon, delta, grid):
        def run(sigma):
            return self.dp.SelfComposedDpEvent(
                self.dp.PoissonSampledDpEvent(rate, self.dp.GaussianDpEvent(sigma)), steps
            )

        accountant = functools.partial(self.dp.pld.PLDAccountant, value_discretization_interval=grid or 1e-4)
        return self.dp.calibrate_dp_mechanism(accountant, run, epsilon, delta, tol=grid and 2e-4)


class Opake(Library):
    """Its compiled core, without the caches of its Python layer. It has no Laplace mechanism."""

    def __init__(self):
        from opake.api.accounting.core import opake_accounting

        self.core = opake_accounting

    def _law(self, part, grid):
        _, sigma, rate, count = part
        law = self.core.gaussian_pld(sigma, self.core.DiscretizationConfig(grid or 1e-4))
        return self.core.poisson_pld(law, rate).self_compose(count)

    def epsilon(self, parts, delta, grid):
        require_gaussian(parts)
        return combined([self._law(part, grid) for part in parts], operator.or_, grid).epsilon_at(delta)

    def checkpoints(self, part, count, delta, grid):
        return [whole.epsilon_at(delta) for whole in accumulate([self._law(part, grid)] * count, operator.or_)]


class Prv(Library):
    """Its setting is the error on ε that it allows itself. It has no default, so Opacus's 0.01 stands in."""

    takes_error = True

    def __init__(self):
        import prv_accountant

        self.prv = prv_accountant

    def _accountant(self, parts, counts, delta, grid):
        laws = [
            self.prv.LaplaceMechanism(1 / noise)
            if kind == "laplace"
            else self.prv.PoissonSubsampledGaussianMechanism(rate, noise)
            for kind, noise, rate, _ in parts
        ]
        return self.prv.PRVAccountant(laws, grid or 0.01, delta / 1000, max_self_compositions=counts)

    def epsilon(self, parts, delta, grid):
        counts = [part[3] for part in parts]
        return float(self._accountant(parts, counts, delta, grid).compute_epsilon(delta, counts)[2])

    def checkpoints(self, part, count, delta, grid):
        accountant = self._accountant([part], [part[3] * count], delta, grid)
        return [float(accountant.compute_epsilon(delta, [part[3] * done])[2]) for done in range(1, count + 1)]


class Opacus(Library):
    takes_error = True

    def __init__(self):
        from opacus import accountants
        from opacus.accountants.utils import get_noise_multiplier

        self.accountant, self.search = accountants.PRVAccountant, get_noise_multiplier

    def epsilon(self, parts, delta, grid):
        require_gaussian(parts)
        accountant = self.accountant()
        accountant.history = [tuple(part[1:]) for part in parts]
        return float(accountant.get_epsilon(delta, eps_error=grid or 0.01))

    def checkpoints(self, part, count, delta, grid):
        return [self.epsilon([(*part[:3], part[3] * done)], delta, grid) for done in range(1, count + 1)]

    def sigma(self, rate, steps, epsilon, delta, grid):
        finer = {"eps_error": grid, "epsilon_tolerance": epsilon / 2000} if grid else {}
        run = {"sample_rate": rate, "steps": steps, "accountant": "prv"}
        return self.search(target_epsilon=epsilon, target_delta=delta, **run, **finer)


LIBRARIES = {"dpconf": Dpconf, "dp-accounting": DpAccounting, "opake": Opake, "prv-accountant": Prv, "Opacus": Opacus}
