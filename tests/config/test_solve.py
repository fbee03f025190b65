import math
import random
from dataclasses import replace
from fractions import Fraction

import pytest
from helpers import COLUMNS, ROOT, audit_of, config, group, headline, plan_of, solved
from scipy import optimize

from dpconf import solve_sigma
from dpconf.accounting.search import Found
from dpconf.audit.run import audit_plan
from dpconf.config.load import load_plan
from dpconf.config.source import read_source
from dpconf.solve import rescale
from dpconf.solve.allocate import weighted_error
from dpconf.solve.costs import threshold_delta
from dpconf.solve.solution import solve
from dpconf.solve.usual import gains
from dpconf.support.errors import InputError, UnsolvableError

CUSTOM = "kind: custom, sensitivity: {}".format


def amounts(plan):
    return [float(noise.value) for leaf in plan.leaves for noise in leaf.noise.values()]


def assert_spends_the_budget(plan):
    audit = audit_plan(plan)
    assert audit.verdict == "holds"
    assert audit.epsilon.upper >= 0.995 * audit.claim.epsilon


@pytest.mark.parametrize(
    ("dimensions", "repeat", "mechanism"), [(6, 1, "laplace"), (7, 1, "gaussian"), (1, 30, "gaussian")]
)
def test_auto_is_a_calculation(dimensions, repeat, mechanism):
    plan = solved(f"{CUSTOM(1)}, dimensions: {dimensions}, repeat: {repeat}", delta=1e-5)
    assert plan.leaves[0].mechanism.name == mechanism


def test_auto_looks_at_the_whole_plan():
    assert solved(CUSTOM(1), delta=1e-6).leaves[0].mechanism.name == "laplace"
    assert {leaf.mechanism.name for leaf in solved(*[CUSTOM(1)] * 20, delta=1e-6).leaves} == {"gaussian"}
    mixed = solved(f"{CUSTOM(1)}, weight: 1e6", f"{CUSTOM(1)}, dimensions: 400", delta=1e-6)
    assert [leaf.mechanism.name for leaf in mixed.leaves] == ["laplace", "gaussian"]


def test_auto_is_discrete_exactly_on_a_grid():
    plan = solved(
        "kind: count",
        "kind: sum, column: age",
        "kind: sum, column: pay",
        "kind: mean, column: age, center: 0.5",
        defaults="{parts_of: none}",
    )
    assert [leaf.mechanism.name for leaf in plan.leaves] == ["discrete-laplace"] * 2 + ["laplace"] * 2


def test_the_split_is_the_optimum_under_pure_dp():
    plan = solved(CUSTOM(1), f"{CUSTOM(8)}, weight: 3", f"{CUSTOM(1)}, repeat: 5")

    def error(logits):
        weights = [1, *map(math.exp, logits)]
        first, second, third = (weight / sum(weights) for weight in weights)
        return 2 * ((1 / first) ** 2 + 3 * (8 / second) ** 2 + (5 / third) ** 2)

    assert weighted_error(plan) == pytest.approx(optimize.minimize(error, [0, 0]).fun, rel=1e-4)


def test_the_split_is_near_the_optimum_beside_training():
    run = "kind: training, sampling: poisson, sample_rate: 0.005, steps: 2000"
    best = weighted_error(solved(f"{run}, weight: 300", f"{CUSTOM(1)}, mechanism: gaussian", epsilon=3, delta=1e-6))
    for sigma in (1.8, 2.2, 2.7, 3.3, 4, 5, 7):
        assert best <= 1.01 * weighted_error(
            solved(f"{run}, weight: 300", f"{CUSTOM(1)}, sigma: {sigma}", epsilon=3, delta=1e-6)
        )


def test_a_mean_splits_between_its_sum_and_its_count():
    mean = "kind: mean, column: pay, center: 40, typical_value: 55, group_size: 10000"
    best = headline(solved(mean).leaves[0]).rmse
    for count_scale in (1.5, 2, 3, 5, 10):
        assert best <= 1.001 * headline(solved(f"{mean}, scale: {{count: {count_scale}}}").leaves[0]).rmse


def test_parallel_branches_each_get_the_whole_budget():
    plan = solved(group("parallel", CUSTOM(1), CUSTOM(5), f"{CUSTOM(1)}, scale: 4"), f"{CUSTOM(1)}, scale: 2")
    assert amounts(plan) == pytest.approx([2, 10, 4, 2], rel=1e-4)


@pytest.mark.parametrize(
    ("keys", "scales"),
    [("split: equal", [3, 3, 3]), ("split: geometric, ratio: 2", [7, 3.5, 1.75]), ("split: optimal", [4, 4, 2])],
)
def test_a_hierarchy_shares_as_told(keys, scales):
    plan = solved(group("hierarchy", CUSTOM(1), CUSTOM(1), group("parallel", *[CUSTOM(1)] * 8), keys=keys))
    assert amounts(plan)[:3] == pytest.approx(scales, rel=1e-4)


def test_accuracy_targets_are_met_and_the_rest_is_spent():
    plan = solved(
        f"{CUSTOM(1)}, accuracy: {{error: 4}}", CUSTOM(1), "kind: count, accuracy: {error: 20, confidence: 0.5}"
    )
    assert headline(plan.leaves[0]).interval95 == pytest.approx(4, rel=1e-4)
    assert_spends_the_budget(plan)


def test_an_impossible_target_says_what_it_needs():
    with pytest.raises(UnsolvableError, match=r"need ε = 0\.599"):
        solved(f"{CUSTOM(1)}, accuracy: {{error: 5}}", CUSTOM(1), epsilon=0.1)


def test_the_least_epsilon_rewrites_the_claim():
    plan = solve(
        plan_of(config(f"{CUSTOM(1)}, accuracy: {{error: 5}}", "kind: count, accuracy: {error: 3}", epsilon=9)),
        least_epsilon=True,
    ).plan
    discrete = optimize.brentq(lambda a: 2 * math.exp(-4 * a) / (1 + math.exp(-a)) - 0.05, 0.1, 2)
    assert float(plan.header.privacy.epsilon) == pytest.approx(math.log(20) / 5 + discrete, rel=6e-5)
    assert audit_plan(plan).verdict == "holds"
    with pytest.raises(InputError, match="no accuracy target"):
        solve(plan_of(config(CUSTOM(1))), least_epsilon=True)


def test_a_threshold_takes_nearly_all_of_delta_when_the_noise_needs_none():
    leaf = solved("kind: count, group_by: route", delta=6.1e-7).leaves[0]
    assert leaf.noise_text == "b = 1, threshold 15"


def test_a_fixed_threshold_limits_the_noise():
    plan = solved("kind: count, group_by: route, threshold: 20", f"{CUSTOM(1)}, weight: 1e4", epsilon=2, delta=1e-6)
    assert plan.leaves[0].noise[""].threshold == 20
    assert_spends_the_budget(plan)


@pytest.mark.parametrize(
    ("release", "delta", "strategy"),
    [
        ("queries: ranges, cells: 8", 0, "identity"),
        ("queries: ranges, cells: 4096", 0, "tree"),
        ("queries: prefixes, cells: 200, mechanism: gaussian", 1e-6, "low-rank"),
        ("queries: [[1, 1, 1, 1, 1, 1], [2, 2, 2, 2, 2, 2]]", 0, "low-rank"),
    ],
)
def test_the_strategy_is_chosen_by_error(release, delta, strategy):
    best = solved(f"kind: workload, {release}", delta=delta).leaves[0]
    assert best.keys.strategy == strategy
    for other in ("identity", "tree"):
        assert (
            headline(best).rmse
            <= headline(solved(f"kind: workload, {release}, strategy: {other}", delta=delta).leaves[0]).rmse
        )


def test_twenty_queries_halve_the_usual_error():
    solution = solve(load_plan(read_source(ROOT / "sample_configs" / "twenty_queries.yaml")))
    assert {gain.noise: gain.ratio < 0.5 for gain in gains(solution.open_plan, solution.plan)} == {
        "Gaussian": True,
        "Laplace": True,
    }


def test_the_gain_is_measured_against_the_textbook():
    solution = solve(plan_of(config(*[f"{CUSTOM(1)}, mechanism: gaussian"] * 4, delta=1e-6)))
    ours = solve_sigma(epsilon=1, delta=1e-6, steps=4).sigma
    textbook = [4 * math.sqrt(2 * math.log(1.25 * 4e6)), 4 * math.sqrt(2)]
    assert [gain.ratio for gain in gains(solution.open_plan, solution.plan)] == pytest.approx(
        [ours / rmse for rmse in textbook], rel=1e-4
    )


@pytest.mark.parametrize("neighbors", ["add-remove", "replace"])
def test_the_textbook_pays_for_a_unit_that_changes_branch(neighbors):
    branches = group("parallel", *["kind: count, mechanism: discrete-laplace"] * 2)
    solution = solve(plan_of(config(branches, neighbors=neighbors)))
    assert [gain.ratio for gain in gains(solution.open_plan, solution.plan)] == pytest.approx([1], rel=1e-3)


ORIGINAL = """\
# A comment.
version: 1
privacy: {unit: person, neighbors: add-remove, epsilon: 1, delta: 0}   # the claim
dataset: {max_rows_per_unit: 1, columns: {x: {lower: 0, upper: 1e1}}}

releases:
-   kind: custom    # odd order, odd indent, 年
    name: "a"
    mechanism: auto  # up to you
    sensitivity: 1

    # trailing thoughts
-   {name: b, kind: custom, sensitivity: 1, scale: 2.000}
-   name: c
    kind: mean
    column: x
    scale:
      sum: 4e1
    description: |
      Two
      lines.
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_writing_changes_only_the_solved_values(newline):
    plan = solve(plan_of(ORIGINAL.replace("\n", newline))).plan
    expected = (
        ORIGINAL.replace("auto", "laplace")
        .replace("    sensitivity: 1\n", "    sensitivity: 1\n    scale: 8\n    solved: [mechanism, noise]\n")
        .replace("4e1\n", "4e1\n      count: 8\n")
    ) + "    solved: [count-noise]\n"
    assert plan.source.text == expected.replace("\n", newline)
    assert solve(plan).plan.source.text == plan.source.text


def test_solving_again_redoes_its_own_picks_alone():
    first = solved(CUSTOM(1), f"{CUSTOM(1)}, mechanism: laplace", f"{CUSTOM(1)}, scale: 50", delta=1e-6).source.text
    second = solve(plan_of(first.replace("name: r0,", "name: r0, dimensions: 500,"))).plan
    assert [leaf.mechanism.name for leaf in second.leaves] == ["gaussian", "laplace", "laplace"]
    assert amounts(second)[2] == 50
    assert_spends_the_budget(second)


@pytest.mark.parametrize(
    ("release", "settings", "says"),
    [
        ("kind: training, sampling: none, steps: 1", {}, "cannot give δ = 0"),
        ("kind: count, group_by: route", {}, "cannot give δ = 0"),
        ("kind: survey", {}, "cannot be accounted"),
        (f"{CUSTOM(1)}, scale: 0.5", {}, "need ε = 2"),
        (f"{CUSTOM(1)}, scale: 5, accuracy: {{error: 1}}", {}, "no choice of the open noise"),
        ("kind: training, sampling: poisson, sample_rate: 1e-6, steps: 1", {"delta": 1e-3}, "without any noise"),
    ],
)
def test_what_cannot_be_solved_says_why(release, settings, says):
    with pytest.raises(InputError, match=says):
        solved(release, **settings)


@pytest.mark.parametrize(
    "member",
    [
        f"{CUSTOM(1)}, scale: 5",
        "kind: training, sampling: fixed-size, dataset_size: 100, batch_size: 10, steps: 2, noise_multiplier: 9",
    ],
)
def test_a_group_that_no_theorem_covers_names_the_member_that_is_the_cause(member):
    sample = group("sampled", "kind: count, scale: 9", member, keys="sample_rate: 0.5")
    with pytest.raises(InputError, match="'g1' in 'r0' cannot be accounted"):
        solved(sample, neighbors="replace", delta=1e-6)
    (finding,) = audit_of(sample, neighbors="replace", delta=1e-6).failing
    assert finding.message.startswith("'g1' in 'r0': ")


def test_fixed_noise_that_fits_is_left_as_it_is():
    text = config(f"{CUSTOM(1)}, scale: 5")
    assert solve(plan_of(text)).plan.source.text == text
    assert audit_of(f"{CUSTOM(1)}, scale: 5").verdict == "holds"


def random_release(rng, delta, neighbors, depth=0, scalable=False):
    grouping = rng.choice(["", ", group_by: land"])
    options = [
        f"kind: count{grouping}",
        f"kind: {rng.choice(['sum', 'mean', 'variance', 'quantile'])}, column: {rng.choice(['pay', 'age'])}{grouping}",
        f"kind: workload, cells: {rng.randint(2, 300)}, queries: {rng.choice(['ranges', 'prefixes'])}",
    ]
    if not depth or neighbors == "add-remove":
        options += [
            f"{CUSTOM(f'{10 ** rng.uniform(-3, 4):.3g}')}, dimensions: {rng.choice([1, 3, 200])}",
            "kind: custom, sensitivity: {l1: 9, l2: 2}",
            "kind: select, candidates: 40, sensitivity: 1",
            "kind: above-threshold, sensitivity: 1, max_positives: 4",
        ]
    if not depth and neighbors == "replace":
        options.append("kind: survey, options: 3")
    if delta and not scalable:
        sampling = rng.choice(
            ["poisson"] + ["fixed-size", "shuffle" if neighbors == "zero-out" else "poisson"] * (not depth)
        )
        options += [
            f"kind: training, sampling: {sampling}, dataset_size: 5000, batch_size: 100, epochs: {rng.randint(1, 9)}",
            "kind: count, group_by: route",
            "kind: mean, column: age, group_by: route, keys: {mechanism: auto}",
        ]
    if depth < 1 and rng.random() < 0.45:
        kind, keys = rng.choice(
            [
                ("parallel", ""),
                ("sequential", "repeat: 3"),
                ("sampled", "sample_rate: 0.2"),
                ("hierarchy", "split: geometric"),
                ("best-of", "mean_tries: 6"),
                ("stream", "decay: 0.3"),
            ]
        )
        inner = [random_release(rng, delta, neighbors, depth + 1, kind in ("best-of", "stream")) for _ in range(2)]
        return group(kind, *inner, keys=keys)
    return rng.choice(options) + rng.choice(["", "", ", repeat: 12", ", weight: 30"])


def random_config(seed):
    rng = random.Random(seed)
    delta, neighbors = rng.choice([0, 1e-6, 1e-12]), rng.choice(["add-remove", "add-remove", "replace", "zero-out"])
    releases = [random_release(rng, delta, neighbors) for _ in range(rng.randint(1, 3))]
    dataset = f"max_rows_per_unit: {rng.choice([1, 1, 3])}, max_rows_per_group: {rng.choice([1, 2])}"
    return config(
        *releases, epsilon=f"{10 ** rng.uniform(-1.3, 1):.2g}", delta=delta, neighbors=neighbors, dataset=dataset
    )


@pytest.mark.parametrize("seed", range(24))
def test_whatever_solve_writes_passes_its_audit_and_verifies(seed):
    audit = audit_plan(plan_of(solve(plan_of(random_config(seed))).plan.source.text), verify=True)
    assert (audit.verdict, audit.verification.verified) == ("holds", True)
    assert 0.995 * audit.claim.epsilon <= audit.epsilon.upper >= audit.epsilon.lower


ANCHORED = """\
version: 1
privacy: {unit: person, neighbors: add-remove, epsilon: &budget 5, delta: 1e-6}
dataset: {max_rows_per_unit: 1, columns: {x: {lower: 0, upper: 9}}}
"""
KEYED = "kind: sum, column: x, group_by: k"
RUN = "kind: training, sampling: none, steps: 3"


@pytest.mark.parametrize(
    "body",
    [
        "releases:\n- &a {name: a, kind: count}\n- {<<: *a, name: b, mechanism: gaussian}\n"
        "- {<<: *a, name: c, sigma: 50}\n",
        f"releases:\n- {{name: a, {KEYED}, keys: &k {{mechanism: auto}}}}\n"
        f"- {{name: b, {KEYED}, keys: *k, weight: 9}}\n",
        f"defaults: {{keys: {{mechanism: laplace, threshold: 100}}}}\nreleases: [{{name: a, {KEYED}}}]\n",
        f"defaults: {{projection: {{components: 5, basis: private}}}}\nreleases: [{{name: a, {RUN}}}]\n",
        f"releases:\n- name: a\n  {RUN.replace(', ', chr(10) + '  ')}\n  solved:\n    # why\n    - noise\n",
    ],
)
def test_anchors_and_inherited_sections_solve_and_solve_again(body):
    first = solve(plan_of(ANCHORED + body)).plan
    assert_spends_the_budget(first)
    assert solve(first).plan.source.text == first.source.text
    assert all(kept in first.source.text for kept in ("sigma: 50", "# why") if kept in body)


@pytest.mark.parametrize(
    "body",
    [
        "releases: [{name: a, kind: count, accuracy: {error: *budget}}]",
        "releases:\n- &g {name: g, kind: sequential, "
        "releases: [{name: a, kind: count, accuracy: {error: 9}}]}\n- {<<: *g}",
    ],
)
def test_an_edit_that_aliases_would_spread_is_refused(body):
    with pytest.raises(InputError, match="anchors tie"):
        solve(plan_of(ANCHORED + body), least_epsilon=True)


def test_a_picked_branching_stays_picked():
    tree = solved("kind: workload, queries: ranges, cells: 4096").source.text
    small = solve(plan_of(tree.replace("4096", "4"))).plan.source.text
    assert solve(plan_of(small.replace("cells: 4,", "cells: 4096,"))).plan.source.text == tree


def test_a_sample_as_likely_as_delta_leaves_the_checker_room():
    rarely = group("sampled", "kind: custom, sensitivity: 1, mechanism: gaussian", keys="sample_rate: 1e-5")
    plan = solved("kind: count, scale: 1", rarely, epsilon=3, delta=1e-5)
    assert audit_plan(plan, verify=True).verification.verified


def test_the_mechanisms_are_chosen_again_once_tuning_has_moved_the_budget():
    run = "kind: training, sampling: poisson, dataset_size: 60000, batch_size: 256, epochs: 1"
    runs = (f"{run}, microbatches: 1, max_rows_per_unit: 2", run.replace("poisson", "fixed-size"))
    picks = "kind: quantile, column: pay, repeat: 2", "kind: top, column: land, k: 2"
    solution = solve(plan_of(config("kind: count, group_by: land", *runs, *picks, epsilon=50, delta=1e-9)))
    assert max(gain.ratio for gain in gains(solution.open_plan, solution.plan)) < 1


def test_a_threshold_far_below_its_first_guess_is_found_in_few_trials(monkeypatch):
    leaf = solved("kind: count, group_by: route", delta=1e-6).leaves[0]
    channel = leaf.kind.channels[0]
    noise = replace(leaf.noise[channel.name], amount=Fraction(10**5))
    delta = Fraction(499_999, 10**6)
    trials = []
    monkeypatch.setattr(rescale, "threshold_delta", lambda *given: trials.append(1) or threshold_delta(*given))
    monkeypatch.setattr(rescale, "least_passing", lambda test, guess: Found(Fraction(10**5), -1))
    found = rescale.with_least_threshold(leaf.kind, channel, noise, delta)
    lower = replace(found, threshold=found.threshold - 1)
    assert threshold_delta(leaf.kind, channel, found) <= delta < threshold_delta(leaf.kind, channel, lower)
    assert len(trials) < 300


def test_a_renyi_bound_with_two_dips_verifies():
    columns = "{age: {lower: 0, upper: 100, granularity: 1}, day: {every: day, first: 2027-01-01, last: 2027-01-31}}"
    quartiles = "kind: quantile, repeat: 2, group_by: day, column: age, quantile: [0.25, 0.5, 0.75]"
    text = config(
        f"{quartiles}, mechanism: permute-and-flip, scale: 27.5113",
        "kind: top, column: day, k: 3, scale: 19.764",
        epsilon=8,
        delta=1e-5,
    )
    plan = plan_of(text.replace(COLUMNS, columns).replace("max_rows_per_unit: 1", "max_rows_per_unit: 36"))
    assert audit_plan(plan, verify=True).verification.verified
