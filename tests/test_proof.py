"""The printed proof is the derivation that the accountant bounds, and no narration beside it."""

import importlib
import math
import pkgutil
import re
from fractions import Fraction

import pytest
from helpers import EVERYTHING, audit_of, group
from oracles import gaussian_epsilon

import dpconf.accounting
import dpconf.core
from dpconf import DPConfigurator
from dpconf.accounting.accountant import renyi_bound
from dpconf.core.batches.base import NoisyStep
from dpconf.core.derivation import Theorem
from dpconf.report.proof import proof_rows

WHOLE_DATASET = "kind: training, sampling: none, steps: 1, noise_multiplier: 2"
SHUFFLED = "kind: training, sampling: shuffle, dataset_size: 9, batch_size: 3, epochs: 1, noise_multiplier: 2"
SCHEDULED = (
    "kind: training, sampling: none, steps: 9, noise_multiplier: 9, noise_schedule: {final_factor: 0.5, stages: 9}"
)
CORRELATED = (
    f"{WHOLE_DATASET}, correlation: tree",
    f"{WHOLE_DATASET}, correlation: {{kind: blt, decays: [0.5], weights: [0.5]}}",
    f"{SHUFFLED}, correlation: {{kind: toeplitz, coefficients: [1, 0.5]}}",
    f"{SHUFFLED.replace('shuffle', 'cyclic-poisson')}, correlation: {{kind: toeplitz, coefficients: [1, 0.5]}}",
)


def proof_of(audit):
    return proof_rows(audit.plan, audit.loss)


def last_printed_mu(audit):
    numbers = " ".join(row.numbers for row in proof_of(audit) if row.subject)
    return float(re.findall(r"μ = ([\d.]*\d)", numbers)[-1])


@pytest.mark.parametrize(
    ("release", "neighbors", "rows"),
    [
        (WHOLE_DATASET, "add-remove", 1),
        (WHOLE_DATASET, "replace", 3),
        (
            "kind: training, sampling: fixed-size, dataset_size: 9, batch_size: 9, steps: 1, noise_multiplier: 2",
            "replace",
            1,
        ),
        (
            "kind: training, sampling: shuffle, dataset_size: 9, batch_size: 3, epochs: 1, noise_multiplier: 2",
            "zero-out",
            2,
        ),
        ("kind: sum, column: pay, sigma: 500", "replace", 2),
        ("kind: count, group_by: land, mechanism: gaussian, sigma: 5", "add-remove", 3),
    ],
)
def test_the_printed_mu_gives_the_computed_epsilon(release, neighbors, rows):
    audit = audit_of(release, neighbors=neighbors, delta=1e-6, dataset=f"max_rows_per_unit: {rows}")
    assert gaussian_epsilon(last_printed_mu(audit), 1e-6) == pytest.approx(audit.epsilon.upper, rel=1e-3)


def test_a_fault_in_a_stage_shows_in_the_proof(monkeypatch):
    sound = audit_of(WHOLE_DATASET, delta=1e-6)
    assert last_printed_mu(sound) == 0.5

    derive = NoisyStep.derive
    monkeypatch.setattr(
        NoisyStep, "derive", lambda step, examples: derive(step._replace(bound=step.bound / 2), examples)
    )
    faulty = audit_of(WHOLE_DATASET, delta=1e-6)
    assert faulty.epsilon.upper < sound.epsilon.upper
    assert last_printed_mu(faulty) == 0.25


def stated_theorems():
    for package in (dpconf.core, dpconf.accounting):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            members = list(vars(importlib.import_module(module.name)).values())
            members += [getattr(member, "theorem", None) for member in members]
            yield from (member for member in members if isinstance(member, Theorem))


def test_each_theorem_has_one_statement_and_names_a_source():
    statements = {}
    for theorem in stated_theorems():
        assert statements.setdefault(theorem.id, theorem.statement) == theorem.statement
        assert re.search(r"\b(19|20)\d\d\b|docs/|dp_accounting \d", theorem.source), theorem.id
    assert len(statements) > 30


def test_every_theorem_is_printed_for_some_config():
    poisson = "kind: training, sampling: poisson, sample_rate: 0.1, steps: 9, noise_multiplier: 3"
    accumulated = "kind: training, sampling: poisson, dataset_size: 99, batch_size: 3, gradient_accumulation: 2"
    audits = [
        audit_of(*EVERYTHING, neighbors="replace", epsilon=9, delta=1e-6),
        audit_of("kind: custom, sensitivity: 1, scale: 1"),
        audit_of("kind: custom, sensitivity: 1, scale: 1", delta=1e-6),
        audit_of(WHOLE_DATASET, delta=1e-6),
        audit_of("kind: survey, scale: 1, shuffled_among: 99", neighbors="replace"),
        DPConfigurator(unit="person", rho=1).add("a", kind="custom", sensitivity=1, sigma=1).audit(),
        audit_of(poisson, "kind: declared, rho: 0.1", delta=1e-6),
        audit_of(f"{accumulated}, steps: 9, noise_multiplier: 3", delta=1e-6),
        audit_of("kind: count, mechanism: discrete-gaussian, sigma: 2", delta=1e-6),
        audit_of("kind: count, mechanism: discrete-laplace, scale: 2"),
        audit_of("kind: sum, column: pay, group_by: route, scale: 9, keys: {scale: 3, threshold: 90}", delta=1e-6),
        audit_of("kind: select, column: land, scale: 3"),
        audit_of("kind: count, group_by: route, sigma: 5, threshold: 40", delta=1e-6),
        audit_of("kind: declared, rho: 0.1", delta=1e-6),
        audit_of("kind: custom, sensitivity: 1, dimensions: 3, scale: 9"),
        audit_of(SCHEDULED, delta=1e-6),
        audit_of(f"{poisson.replace('9', '20')}, noise_schedule: {{final_factor: 1.001, stages: 20}}", delta=1e-6),
        audit_of(*CORRELATED, neighbors="zero-out", delta=1e-6),
        audit_of(f"{poisson}, dataset_size: 99, max_batch_size: 12", delta=1e-6),
        audit_of(f"{poisson.replace('poisson', 'balls-in-bins')}, reshuffle: false", delta=1e-6),
        audit_of("kind: count, scale: 9, schedule: {every: day, periods: 9, max_periods_per_unit: 2}"),
        audit_of("kind: count, scale: 9", dataset="deidentified: true, max_rows_per_unit: 2"),
        audit_of("kind: mean, column: pay, by_distances: true, scale: {distances: 900}"),
        audit_of("kind: sum, column: pay, per_unit: {upper: 50}, scale: 99"),
        audit_of(
            "kind: count, parts_of: r1",
            "kind: mean, column: pay, center: 40, count_blanks: true, scale: {sum: 900, count: 9}",
        ),
        audit_of(f"{WHOLE_DATASET}, microbatches: 4, sample_by: unit, clip_count_sigma: 9", delta=1e-6),
    ]
    printed = {row.theorem for audit in audits for row in proof_of(audit)}
    assert {theorem.id for theorem in stated_theorems()} - printed == {"array-aggregation"}, "only Python has arrays"


@pytest.mark.parametrize(
    ("release", "neighbors", "condition"),
    [
        (group("parallel", *["kind: count, scale: 1"] * 2), "add-remove", "does not depend on any other"),
        (WHOLE_DATASET, "add-remove", "never by the number that took part"),
        (SHUFFLED, "replace", "exactly one example"),
    ],
)
def test_a_condition_that_the_config_cannot_show_is_declared(release, neighbors, condition):
    proof = proof_of(audit_of(release, neighbors=neighbors, delta=1e-6))
    assert any(condition in found.text and not found.checked for row in proof for found in row.assumptions)


def test_the_stage_with_the_least_noise_is_printed():
    factors = [1] * 5 + [0.25] + [1] * 3
    run = f"kind: training, sampling: none, steps: 9, noise_multiplier: 2, noise_schedule: {{factors: {factors}}}"
    assert any("stage = 6, noise = 0.5" in row.numbers for row in proof_of(audit_of(run, delta=1e-6)))


def test_the_renyi_conversion_follows_from_its_printed_inputs():
    tries = group("best-of", "kind: count, sigma: 20", keys="mean_tries: 5")
    audit = audit_of(tries, "kind: declared, epsilon: 0.01, delta: 9e-7", delta=1e-6)
    composition, conversion = renyi_bound(audit.plan.event, Fraction(1, 10**6)).derivation
    order, delta, set_aside = conversion.inputs.values()
    epsilon = composition.result.value + math.log1p(-1 / order) - math.log(order * (delta - set_aside)) / (order - 1)
    assert (set_aside > 0, conversion.result.value) == (True, pytest.approx(epsilon))
