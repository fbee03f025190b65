"""A reviewer's gate over a whole repository, and runs that were resumed."""

import json
import math
from pathlib import Path

import pytest
from helpers import config, solved

from dpconf import compute_epsilon

ROWS = "max_rows_per_unit: 3"
OLD = config("kind: count, scale: 10", "kind: sum, column: pay, scale: 1000", dataset=ROWS)
OTHER = config("kind: count, scale: 2").replace("r0", "other")


def tree(**files):
    for name, text in files.items():
        (path := Path(name.replace("_", "/") + ".yaml")).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


def review(dpconf, where="repo"):
    result = dpconf(f"audit {where} --baseline base --fail-on warning --format json")
    audits = {audit["file"].removeprefix("repo/"): audit for audit in result.json["audits"]}
    return result.code, {
        name: (audit.get("baseline", {}).get("file"), sorted({found["rule"] for found in audit["findings"]} - QUIET))
        for name, audit in audits.items()
    }


QUIET = {"budget-unspent"}


def test_each_config_meets_its_own_earlier_version(dpconf):
    tree(base_a_plan=OLD, base_b_plan=OTHER, repo_a_plan=OLD.replace("unit: 3", "unit: 4"), repo_b_plan=OTHER)
    assert review(dpconf) == (
        1,
        {
            "a/plan.yaml": ("base/a/plan.yaml", ["bound-changed", "loss-increased"]),
            "b/plan.yaml": ("base/b/plan.yaml", []),
        },
    )


def test_a_moved_config_is_still_compared_and_a_copy_is_new(dpconf):
    tree(base_plan=OLD, repo_elsewhere_renamed=OLD)
    assert review(dpconf) == (0, {"elsewhere/renamed.yaml": ("base/plan.yaml", [])})
    tree(repo_plan=OLD)
    assert review(dpconf) == (
        1,
        {"plan.yaml": ("base/plan.yaml", []), "elsewhere/renamed.yaml": (None, ["config-new"])},
    )


@pytest.mark.parametrize(
    ("name", "text", "rule"),
    [
        ("repo_.a_plan", OLD, "config-gone"),
        ("repo_a_plan", OLD.replace("privacy:", "&a privacy:").replace("releases:", "? releases\n:"), "claim-refuted"),
    ],
    ids=["hidden", "odd keys"],
)
def test_a_config_cannot_drop_out_of_the_search(dpconf, name, text, rule):
    tree(base_a_plan=OLD, base_b_plan=OTHER, repo_b_plan=OTHER, **{name: text.replace("scale: 10}", "scale: 0.1}")})
    code, audits = review(dpconf)
    assert (code, any(rule in rules for _, rules in audits.values())) == (1, True)


def test_part_of_a_repository_can_be_reviewed_alone(dpconf):
    tree(base_a_plan=OLD, base_b_plan=OTHER, a_plan=OLD, b_plan=OTHER)
    assert review(dpconf, "a") == (0, {"a/plan.yaml": ("base/a/plan.yaml", [])})


def test_a_common_file_name_does_not_decide_a_match(dpconf):
    tree(base_ads_plan=OTHER, base_health_plan=OLD, repo_clinic_plan=OLD)
    assert review(dpconf) == (1, {"clinic/plan.yaml": ("base/health/plan.yaml", ["config-gone"])})


def test_a_broken_earlier_version_does_not_block_its_repair(dpconf):
    tree(base_plan=OLD.replace("scale: 10", "scale: ten"), repo_plan=OLD)
    assert review(dpconf) == (1, {"plan.yaml": (None, ["config-new"])})


def test_a_baseline_inside_the_audited_folder_is_not_audited(dpconf):
    tree(base_plan=OLD.replace("scale: 10", "scale: 1"), plan=OLD)
    assert review(dpconf, ".") == (0, {"plan.yaml": ("base/plan.yaml", [])})
    assert dpconf("audit base --baseline .").code == 2


def test_a_raised_bound_shows_on_its_line_even_when_solved_again_and_renamed(dpconf):
    tree(base_plan=solved("kind: count", dataset=ROWS).source.text)
    tree(repo_plan=solved("kind: count", dataset="max_rows_per_unit: 6").source.text.replace("r0", "visits"))
    Path("policy.yml").write_text("severities: {bound-changed: error}")
    result = dpconf("audit repo --baseline base --policy policy.yml")
    assert result.code == 1
    assert "repo/plan.yaml:3: error[bound-changed]: max_rows_per_unit rose from 3 to 6" in result.out


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("count", "count, max_rows_per_unit: 5", ["max_rows_per_unit of 'r0' rose from 3 to 5"]),
        ("count, max_rows_per_unit: 2", "count", ["max_rows_per_unit of 'r0' rose from 2 to 3"]),
        ("count", "count, max_rows_per_unit: 3", []),
        ("count, max_groups_per_unit: 1", "count", ["max_groups_per_unit of 'r0' is no longer 1"]),
        ("custom, sensitivity: 4", "custom, sensitivity: 1", ["sensitivity of 'r0' fell from 4 to 1"]),
    ],
)
def test_a_releases_own_bound_is_compared_with_what_held_before(dpconf, old, new, told):
    tree(old=config(f"kind: {old}, scale: 9", dataset=ROWS), new=config(f"kind: {new}, scale: 9", dataset=ROWS))
    findings = dpconf("audit new.yaml --baseline old.yaml --format json").json["audits"][0]["findings"]
    assert [found["message"] for found in findings if found["rule"] == "bound-changed"] == told


@pytest.mark.parametrize(("column", "code"), [("visit", 1), ("ID", 0), ("Person ID", 0)])
def test_another_unit_column_weakens_the_claim(dpconf, column, code):
    tree(base_plan=OLD.replace(ROWS, f"{ROWS}, unit_column: id"))
    tree(repo_plan=OLD.replace(ROWS, f"{ROWS}, unit_column: {column}"))
    assert review(dpconf) == (code, {"plan.yaml": ("base/plan.yaml", ["claim-weakened"] if code else [])})


@pytest.mark.parametrize(("sampling", "neighbors"), [("poisson", "add-remove"), ("shuffle", "zero-out")])
def test_the_histories_of_a_resumed_run_compose(dpconf, sampling, neighbors):
    run = f"kind: training, sampling: {sampling}, dataset_size: 100, batch_size: 10, epochs: 3, noise_multiplier: 5"
    tree(c=config(run, delta=1e-6, epsilon=3, neighbors=neighbors))
    for name in "ab":
        Path(f"{name}.json").write_text(json.dumps([[5, 0.1, 15]]))
    audit = dpconf("audit c.yaml --observed a.json --observed b.json --format json").json["audits"][0]
    # Each sitting of a shuffled run has begun two epochs.
    whole = {"sigma": 5, "sample_rate": 0.1, "steps": 30} if sampling == "poisson" else {"sigma": 5 / math.sqrt(4)}
    assert audit["epsilon"]["upper"] == pytest.approx(compute_epsilon(**whole, delta=1e-6).upper)
    assert dpconf("audit c.yaml --observed . --format json").json["audits"][0]["epsilon"] == audit["epsilon"]
