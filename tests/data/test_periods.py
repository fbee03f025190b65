"""Schedules that take their rows by date, units that are in few periods, and rows without an id."""

import json
from datetime import date
from pathlib import Path

import pytest
from column_cases import DAILY_TOTALS, LOG, daily_totals, plan_with
from helpers import audit_of, config, group, problems_of, solved

from dpconf.report.proof import proof_rows

FEW = "schedule: {every: day, periods: 30, column: at, first: 2021-01-01, max_periods_per_unit: 2}"
DATASET = "unit_column: id, max_rows_per_unit: 1, csv: {dates: year-first}"


def test_a_run_has_its_own_periods_rows_and_a_unit_its_first_periods():
    assert daily_totals() == DAILY_TOTALS


@pytest.mark.parametrize(
    ("release", "neighbors", "epsilon"),
    [
        ("kind: count", "add-remove", 2),
        ("kind: count", "zero-out", 2),
        ("kind: count, repeat: 3", "add-remove", 6),
        ("kind: count", "replace", 4),
        ("kind: count, group_by: land", "replace", 4),
    ],
)
def test_only_a_units_own_periods_compose(release, neighbors, epsilon):
    assert audit_of(f"{release}, scale: 1, {FEW}", neighbors=neighbors).epsilon.upper == pytest.approx(epsilon)


def test_a_sensitivity_that_is_stated_for_replace_says_nothing_of_leaving_a_period():
    release = "kind: custom, sensitivity: 1, scale: 99, schedule: {every: day, periods: 9, max_periods_per_unit: 1}"
    assert audit_of(release, neighbors="replace").verdict.value == "not-established"


@pytest.mark.parametrize(
    ("release", "fault"),
    [
        ("kind: count, schedule: {every: sprint, periods: 3, column: at}", "cannot tell a 'sprint'"),
        ("kind: count, schedule: {every: day, periods: 3, column: at, max_periods_per_unit: 1}", "is missing"),
        (f"kind: custom, sensitivity: 1, {FEW}", "does not read a table"),
        (group("sequential", f"kind: count, {FEW}", keys="schedule: {every: year, periods: 2}"), "another schedule"),
    ],
)
def test_periods_that_are_in_doubt_are_refused(release, fault):
    assert [fault in problem.message for problem in problems_of(config(release))] == [True]


@pytest.fixture
def run(dpconf):
    Path("d.csv").write_text(
        "id,at,event\n" + "".join(f"{i},{at},{e}\n" for i, at, e in zip(*LOG.values(), strict=True))
    )
    Path("c.yaml").write_text(solved(f"kind: count, {FEW}", dataset=DATASET).source.text, "utf-8")
    assert dpconf("ledger --init c.yaml").code == 0
    return lambda flags: dpconf(f"release c.yaml --data d.csv {flags}").code


def test_the_ledger_covers_every_period_once(run, dpconf):
    assert [run(""), run("--date 2020-12-31")] == [2, 2]
    assert [run(f"--date 2021-01-0{day}") for day in (1, 2, 3, 4)] == [0] * 4
    assert run("--date 2021-01-01 --again") == 1
    assert dpconf("ledger --format json").json["left"]["planned_runs"] == {"r0": 26}


def test_a_period_that_is_not_over_spends_no_run(dpconf, monkeypatch):
    class Wednesday(date):
        @classmethod
        def today(cls):
            return cls(2021, 1, 6)

    monkeypatch.setattr("dpconf.config.dating.date", Wednesday)
    weekly, daily = (f"kind: count, schedule: {{every: {noun}, periods: 9, column: at}}" for noun in ("week", "day"))
    Path("d.csv").write_text("id,at\n1,2021-01-05\n")
    Path("c.yaml").write_text(solved(weekly, daily, dataset=DATASET).source.text, "utf-8")
    assert dpconf("ledger --init c.yaml").code == 0

    def periods(flags):
        result = dpconf(f"release c.yaml --data d.csv --format json {flags}")
        return result.code or [table["period"] for table in result.json["releases"]]

    assert "such as 2021-01-03" in dpconf("release c.yaml --data d.csv").err
    assert [periods("--date 2021-02-01"), periods("--date 2021-01-06")] == [1, 1]
    assert dpconf("ledger --format json").json["entries"] == []
    assert periods("--date 2021-01-05") == ["2021-01-05"]
    assert periods("--date 2021-01-03") == ["2020-W53", "2021-01-03"]
    assert periods("--date 2021-01-06 --again") == ["2021-W01", "2021-01-06"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("first: 2021-01-01", "first: 2021-01-03"),
        ("kind: count", "kind: count, where: {event: buy}"),
        ("dates: year-first", "dates: year-first, decimal: comma"),
    ],
)
def test_an_edit_does_not_give_a_unit_its_periods_again(run, old, new):
    assert [run(f"--date 2021-01-0{day}") for day in (1, 2)] == [0, 0]
    Path("c.yaml").write_text(Path("c.yaml").read_text("utf-8").replace(old, new), "utf-8")
    assert run("--date 2021-01-03") == 1


def test_a_rehearsal_takes_the_busiest_period(run, dpconf):
    result = dpconf("simulate c.yaml --data d.csv --format json")
    assert "simulated for 2021-01-04" in json.dumps(result.json)


@pytest.mark.parametrize("target", ["tumult", "opendp"])
def test_an_export_that_knows_no_periods_refuses(run, dpconf, target):
    result = dpconf(f"export c.yaml --to {target}")
    assert (result.code, "period" in result.err) == (1, True)


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("max_periods_per_unit: 2", "max_periods_per_unit: 1", "fact-eased"),
        ("column: at, first: 2021-01-01, ", "", "claim-weakened"),
        ("kind: count", "kind: count, where: {event: buy}", "bound-changed"),
    ],
)
def test_change_review_sees_it(dpconf, old, new, rule):
    text = config(f"kind: count, scale: 2, {FEW}", dataset=DATASET)
    Path("old.yaml").write_text(text)
    Path("c.yaml").write_text(text.replace(old, new))
    assert rule in dpconf("audit c.yaml --baseline old.yaml --format json").out


WITHOUT_IDS = "deidentified: true, max_rows_per_unit: 3"


def test_rows_without_an_id_all_count_and_their_bound_is_declared(dpconf):
    audit = audit_of("kind: count, scale: 0.003", dataset=WITHOUT_IDS, epsilon=1000)
    conditions = [one for row in proof_rows(audit.plan, audit.epsilon) for one in row.assumptions if not one.checked]
    assert audit.epsilon.upper == pytest.approx(1000)
    assert any("No person has more than 3 rows" in one.text for one in conditions)
    Path("c.yaml").write_text(audit.plan.source.text)
    Path("d.csv").write_text("land\n" + "NO\n" * 9)
    assert dpconf("release c.yaml --data d.csv --no-ledger --format json").json["releases"][0]["rows"][0]["value"] == 9
    assert "no person has more than 3 is taken on trust" in dpconf("release c.yaml --data d.csv --no-ledger").out


@pytest.mark.parametrize(
    "release",
    [
        "kind: count, scale: 9, max_rows_per_unit: 1",
        "kind: select, column: land, sensitivity: 1, scale: 9",
        "kind: sum, column: pay, group_by: land, scale: 9e3, keys: {scale: 9, threshold: 9}",
        group("sampled", "kind: count, scale: 9", keys="sample_rate: 0.5"),
        group("parallel", "kind: count, scale: 9, values: NO", keys="partition_by: land"),
    ],
)
def test_what_needs_ids_does_not_run_without_them(dpconf, release):
    Path("c.yaml").write_text(config(release, dataset=WITHOUT_IDS))
    Path("d.csv").write_text("land,pay\nNO,1\n")
    result = dpconf("release c.yaml --data d.csv --no-ledger")
    assert (result.code, "without an id" in " ".join(result.err.split())) == (2, True)


@pytest.mark.parametrize("key", ["max_groups_per_unit", "max_rows_per_group"])
@pytest.mark.parametrize(("own", "code"), [(1, 2), (2, 0)])
def test_without_ids_a_release_cannot_lower_a_bound_on_groups(dpconf, key, own, code):
    release = f"kind: count, group_by: land, scale: 9, {key}: {own}"
    Path("c.yaml").write_text(config(release, dataset=f"{WITHOUT_IDS}, {key}: 2"))
    Path("d.csv").write_text("land\nNO\nSE\n")
    result = dpconf("release c.yaml --data d.csv --no-ledger")
    assert (result.code, "keeps only 1 of a unit's 2" in " ".join(result.err.split())) == (code, code == 2)


def test_a_package_of_tables_runs_on_filtered_bands_of_rows_without_an_id(dpconf):
    columns = {"age": {"bins": [0, 65]}, "job": {"categories": ["a"], "other": "rest"}}
    tables = {"kind": "marginals", "columns": ["age", "job"], "ways": 1, "scale": 0.02, "where": {"age": {"min": 15}}}
    Path("c.yaml").write_text(plan_with(columns, tables, deidentified=True, max_rows_per_unit=2).source.text)
    Path("d.csv").write_text("age,job\n5,a\n20,a\n20,b\n70,c\n")
    result = dpconf("release c.yaml --data d.csv --no-ledger --format json")
    assert result.code == 0, result.err
    assert [round(row["value"]) for row in result.json["releases"][0]["rows"]] == [3, 2, 1, 1, 2]
