"""Ordinary tables, released and simulated with known answers: quoted line breaks, unnamed unit columns, and ties."""

import csv
import functools
import itertools
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from engines import exact_answers
from helpers import config, plan_of
from scipy import special

from dpconf.engine.query import TableQuery
from dpconf.simulation.proxy import fill_from
from dpconf.simulation.rows import Rows

COUNT = "kind: count, scale: 0.001"
PASTED = "".join(f"\nq{number},x,SE" for number in range(20)) + "\n"


@pytest.fixture
def run(dpconf):
    def call(command, keys, rows, unit="person", dialect=None, **settings):
        Path("c.yaml").write_text(config(keys, epsilon="1e6", **settings).replace("unit: person", f"unit: {unit}"))
        with Path("d.csv").open("w", newline="") as file:
            csv.writer(file, **dialect or {}).writerows(rows)
        flags = "--no-ledger" if command == "release" else "--seed 1"
        return dpconf(f"{command} c.yaml --data d.csv --format json {flags}")

    return call


def released(result):
    assert result.code == 0, result.err
    return [row["value"] for row in result.json["releases"][0]["rows"]]


@pytest.mark.parametrize("dialect", [{}, {"delimiter": ";", "quoting": csv.QUOTE_ALL}])
@pytest.mark.parametrize("note", ["Flat 1, 12 High St, Soho\r\nLondon, UK", PASTED, f'"{PASTED}",'])
def test_a_note_of_several_lines_is_one_cell(run, note, dialect):
    rows = [["person", "note", "land"], *([number, note, "NO"] for number in range(100))]
    assert released(run("release", f"{COUNT}, group_by: land", rows, dialect=dialect)) == [100, 0, 0]
    assert run("simulate", COUNT, rows, dialect=dialect).json["releases"][0]["rows"] == 100


@pytest.mark.parametrize(("multiline", "expected"), [("true", [1, 0, 0]), ("false", [1, 2, 0])])
def test_multiline_settles_quotes_that_pair_by_chance(run, multiline, expected):
    rows = [["land", "note"], ["NO", '"fell'], ["SE", "ok"], ["SE", 'scar 2"']]
    dialect = {"quoting": csv.QUOTE_NONE, "quotechar": None}
    dataset = f"max_rows_per_unit: 1, csv: {{multiline: {multiline}}}"
    assert released(run("release", f"{COUNT}, group_by: land", rows, dialect=dialect, dataset=dataset)) == expected


@pytest.mark.parametrize(
    ("unit", "column"),
    [
        *(("patient", name) for name in ("patient", " Patient ID", "patientId", "id_patient", "PATIENT-UUID")),
        ("patients", "patient_id"),
        ("one patient", "Patient"),
    ],
)
def test_a_column_named_after_the_unit_bounds_its_rows(run, unit, column):
    rows = [[column, "land"], *[["p1", "NO"]] * 200, ["p2", "NO"]]
    assert released(run("release", COUNT, rows, unit)) == [2]
    assert run("simulate", COUNT, rows, unit).json["releases"][0]["rows_lost"] == 199


def test_an_id_is_preferred_to_a_name_and_other_columns_are_no_ids(run):
    rows = [["Ann", "Ann", 1], ["Ann", "Ann", 2], ["Ann", "Ann", 2]]
    assert released(run("release", COUNT, [["person", "person_name", "person_id"], *rows])) == [2]
    assert released(run("release", COUNT, [["personal", "salesperson", "person_age"], *rows])) == [3]


@pytest.mark.parametrize("command", ["release", "simulate"])
@pytest.mark.parametrize(
    ("unit", "column"), [("person", "Person No."), ("person", "person_name"), ("land", "land"), ("event", "event")]
)
def test_a_column_that_units_may_share_is_asked_about(run, command, unit, column):
    result = run(command, COUNT, [[column, "pay"]], unit)
    assert result.code == 2
    assert f"unit_column: {column}" in result.err


def test_simulate_says_which_column_it_took(run):
    found = run("simulate", COUNT, [["person"], *[["p1"]] * 5], dataset="max_rows_per_unit: 3").json
    assert found["releases"][0]["rows_lost"] == 2
    assert found["warnings"][0].startswith("'person' is taken for the unit's column")


@pytest.mark.parametrize(
    ("keys", "tied", "expected"),
    [("column: pay", 49.05, 49), ("column: pay, candidates: 13", 46, 50), ("column: age, candidates: 3", 14, 15)],
)
def test_a_quantile_of_ties_between_candidates_is_the_nearest_one(run, keys, tied, expected):
    rows = [["pay", "age"], *[[tied, tied]] * 700, *[[99, 99]] * 300]
    keys = f"kind: quantile, {keys}, scale: 2"
    assert released(run("release", keys, rows)) == [expected]
    assert run("simulate", keys, rows).json["releases"][0]["answers"][0]["released"] == pytest.approx([expected] * 2)


def log_chances(engine, release, values):
    query = TableQuery(release.description)
    fill_from(engine, query, Rows(np.arange(len(values)), np.zeros(len(values), int), np.array(values, float)))
    (part,) = query.aggregates
    (scores,), scale, _ = query.exact(part, query.possible_groups)
    return special.log_softmax(scores / float(scale))


def quantile_release(share, candidates):
    return plan_of(
        config(f"kind: quantile, column: pay, quantile: {share}, candidates: {candidates}, scale: 2")
    ).leaves[0]


@pytest.mark.parametrize("share", [0.1, 0.5, 0.75])
def test_a_quantile_is_as_near_as_stated(engine, share):
    release = quantile_release(share, 121)
    ranks = release.interval(0.95)
    candidates = np.arange(-20, 101)
    random = np.random.default_rng(0)
    for distinct in (1, 2, 5, 1000):
        values = np.sort(random.choice(random.uniform(-20, 100, distinct), 1000))
        low = values[int(np.ceil(share * 1000 - ranks)) - 1] - 0.5
        high = values[int(share * 1000 + ranks)] + 0.5
        assert np.exp(log_chances(engine, release, values))[(low <= candidates) & (candidates <= high)].sum() >= 0.95


@pytest.mark.parametrize(("share", "most_rows"), [(0.1, 3), (0.5, 2)])
def test_one_row_moves_a_quantile_no_more_than_audited(engine, share, most_rows):
    release = quantile_release(share, 4)
    chances = functools.cache(lambda *values: log_chances(engine, release, values))
    points = (-50, -1, 0, 1, 20, 41, 99)
    datasets = (itertools.combinations_with_replacement(points, size) for size in range(most_rows + 1))
    for values in itertools.chain(*datasets):
        before = chances(*values)
        for added in points:
            assert np.ptp(chances(*sorted([*values, added])) - before) <= 2 * max(share, 1 - share) / 2 + 1e-12


@pytest.mark.parametrize("ids", [["NA", " NULL ", "\\N", "-1", " -1", "-1.0", "guest", "na", "7"], [-1, 0, 7]])
def test_rows_that_lack_an_id_are_not_pooled_into_one_more_unit(ids):
    text = config("kind: count, scale: 9", dataset="unit_column: id, max_rows_per_unit: 1")
    text = text.replace("{pay:", "{id: {missing: [-1, guest]}, pay:")
    assert exact_answers(text, pa.table({"id": ids})) == [[[2]]]
