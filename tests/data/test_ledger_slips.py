"""Slips that could spend a budget twice, or break a claim."""

import io
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import config, group, solved

from dpconf import Budget, DPConfigurator, InputError
from dpconf.ledger.store import read_ledger

COUNT = "kind: count, scale: 4"
SHARED = "ledger all.ledger --init --epsilon 9 --delta 1e-5 --unit person"


@pytest.fixture
def run(dpconf):
    Path("d.csv").write_text("id,visit,land\n1,1,NO\n1,2,SE\n")
    Path("c.yaml").write_text(config(COUNT))

    def call(flags="", text=None, name="c.yaml"):
        if text:
            Path(name).write_text(text, "utf-8")
        return dpconf(f"release {name} --data d.csv --format json {flags}")

    return call


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "release moved/c.yaml --data d.csv",
        "release renamed.yaml --data d.csv -o t.csv",
        "release c.yaml --data d.csv --ledger c2.ledger",
        "release c.yaml --data d.csv --ledger nowhere/c.ledger",
        "ledger renamed.yaml",
        "ledger renamed.yaml --record other --epsilon 0.1",
    ],
)
def test_a_missing_ledger_is_no_fresh_budget(run, dpconf, command):
    dpconf("ledger --init c.yaml")
    Path("moved").mkdir()
    for name in ("moved/c.yaml", "renamed.yaml"):
        shutil.copy("c.yaml", name)
    before, result = files(), dpconf(command)
    assert (result.code, result.out, "dpconf ledger --init" in result.err, files()) == (2, "", True, before)


def test_nor_is_it_in_python(run):
    before = files()
    for call in (
        lambda: DPConfigurator.load("c.yaml").release("d.csv"),
        lambda: DPConfigurator.from_yaml(config(COUNT)).release("d.csv", ledger="new.ledger"),
        lambda: Budget(epsilon=1, ledger="new.ledger"),
    ):
        with pytest.raises(InputError, match="init_ledger"):
            call()
    assert files() == before


def test_a_ledger_is_never_started_again(run, dpconf):
    dpconf("ledger --init c.yaml")
    run()
    before = files()
    assert dpconf("ledger --init c.yaml").code == 2
    for call in (DPConfigurator.load("c.yaml").init_ledger, lambda: Budget.init_ledger("c.ledger", epsilon=1)):
        with pytest.raises(InputError, match="exists"):
            call()
    assert files() == before


def test_starting_a_renamed_configs_ledger_names_the_old_one(run, dpconf):
    assert "warning" not in dpconf("ledger --init c.yaml").err
    run()
    shutil.move("c.yaml", "new.yaml")
    assert "--ledger c.ledger" in dpconf("ledger --init new.yaml").err


@pytest.mark.parametrize(
    ("typed", "ci", "code"), [("y\n", "", 0), (" Yes\n", "", 0), ("\n", "", 2), ("", "", 2), ("y\n", "true", 2)]
)
def test_only_a_yes_at_a_terminal_starts_one(run, monkeypatch, typed, ci, code):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    assert run().code == 2
    for stream in (sys.stdin, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    assert (run().code, Path("c.ledger").exists()) == (code, code == 0)


def test_a_forgotten_flag_does_not_spend_the_configs_own_ledger(run, dpconf):
    dpconf("ledger --init c.yaml")
    dpconf(SHARED.replace("all", "far/away/all"))
    assert run("--ledger far/away/all.ledger").code == 0
    result = run()
    assert (result.code, result.out, "--ledger far/away/all.ledger" in result.err) == (1, "", True)
    with pytest.raises(InputError, match="also spent"):
        DPConfigurator.load("c.yaml").release("d.csv")
    assert run("--ledger c.ledger").code == 0


def test_a_flag_that_was_forgotten_the_first_time_is_noticed_the_next(run, dpconf):
    dpconf("ledger --init c.yaml")
    dpconf(SHARED)
    assert [run(flags).code for flags in ("", "--ledger all.ledger")] == [0, 1]
    with pytest.raises(InputError, match="does not count"):
        DPConfigurator.load("c.yaml").release("d.csv", ledger="all.ledger")
    shutil.move("c.ledger", "first.ledger")
    assert [run(flags).code for flags in ("", "--ledger all.ledger")] == [2, 0]


def by(column):
    return config(COUNT, dataset="max_rows_per_unit: 1" + f", unit_column: {column}" * bool(column))


def test_a_second_column_that_differs_in_letter_case_is_another_unit_column(run, dpconf):
    Path("d.csv").write_text("id,ID\n1,1\n1,2\n")
    dpconf("ledger --init c.yaml")
    assert [run(text=by(column)).code for column in ("id", "ID", "id")] == [0, 1, 0]


def test_another_unit_column_is_noticed(run, dpconf):
    dpconf("ledger --init c.yaml")
    assert [run(text=by(column)).code for column in ("id", "visit", "", "ID")] == [0, 1, 1, 0]
    assert [run(flags, by("visit")).code for flags in ("--same-units", "")] == [0, 0]


def test_a_column_that_the_header_supplies_is_noticed(run, dpconf):
    dpconf("ledger --init c.yaml")
    Path("d.csv").write_text("person_id,visit,land\n1,1,NO\n")
    assert [run(text=by(column)).code for column in ("", "visit", "person_id")] == [0, 1, 0]


def test_another_configs_unit_column_is_noticed(run, dpconf):
    dpconf(SHARED)
    columns = {"a.yaml": "id", "b.yaml": "visit", "e.yaml": "id", "f.yaml": ""}
    assert [run("--ledger all.ledger", by(column), name).code for name, column in columns.items()] == [0, 1, 0, 0]
    assert "ledger-refuses" in dpconf("audit b.yaml --ledger all.ledger").out


FIRST = "kind: count, mechanism: gaussian, sigma: 6"
#: Each meets (1, 1e-6) by its audit, and neither by a filter.
GAUSSIAN, LAPLACE = (
    config(FIRST, second, delta=1e-6)
    for second in ("kind: count, mechanism: gaussian, sigma: 6.1", "kind: count, mechanism: laplace, scale: 3.3")
)
ROOMY = config(FIRST, "kind: count, mechanism: gaussian, sigma: 60", delta=1e-6)


@pytest.mark.parametrize(("first", "second"), [(GAUSSIAN, LAPLACE), (LAPLACE, GAUSSIAN), (ROOMY, GAUSSIAN)])
def test_unrun_releases_cannot_be_swapped_after_the_first_answers(run, dpconf, first, second):
    dpconf(SHARED)
    assert run("--ledger all.ledger --only r0", first).code == 0
    result = run("--ledger all.ledger", second)
    assert (dpconf("audit c.yaml").code, result.code, result.out, "own claim" in result.err) == (0, 1, "", True)
    assert run("--ledger all.ledger", first.replace("r1", "renamed") + "# reworded\n").code == 0


@pytest.mark.parametrize(
    ("first", "second", "code"),
    [
        (ROOMY, ROOMY.replace("60", "50"), 0),
        (GAUSSIAN, ROOMY, 1),
        (GAUSSIAN, ROOMY.replace("epsilon: 1,", "epsilon: 1.001,"), 1),
        (GAUSSIAN, LAPLACE.replace("epsilon: 1,", "epsilon: 2,"), 0),
    ],
)
def test_a_plan_may_change_where_the_claim_has_room_for_the_choice(run, dpconf, first, second, code):
    dpconf(SHARED)
    assert run("--ledger all.ledger --only r0", first).code == 0
    assert run("--ledger all.ledger", second).code == code


TIGHT = "kind: count, mechanism: gaussian, sigma: 13.4, repeat: 10"
RELEASE, RECORD = "release c.yaml --data d.csv", "ledger c.ledger --record other --epsilon 0.1"


def merged(dpconf, ours, theirs):
    """Each side is a config and the commands run on it. The conflict is resolved as the message says."""
    Path("base").write_bytes(Path("c.ledger").read_bytes() if Path("c.ledger").exists() else b"")
    for side, (text, *commands) in {"theirs": theirs, "ours": ours}.items():
        Path("c.yaml").write_text(text, "utf-8")
        if Path("base").read_bytes():
            shutil.copy("base", "c.ledger")
        assert [dpconf(command).code for command in commands] == [0] * len(commands)
        shutil.move("c.ledger", side)
    merge = ["git", "merge-file", "-p", "ours", "base", "theirs"]
    conflict = subprocess.run(merge, capture_output=True, check=False).stdout
    Path("c.ledger").write_bytes(conflict)
    assert "Keep the lines of both sides" in dpconf("ledger").err
    Path("c.ledger").write_bytes(b"".join(line for line in conflict.splitlines(True) if line.startswith(b"{")))
    return dpconf("ledger --format json").json


@pytest.mark.parametrize(
    ("ours", "theirs", "covered"),
    [
        ((TIGHT, RELEASE), (TIGHT, RELEASE), True),
        ((TIGHT, RELEASE), (TIGHT + ", description: reworded", RELEASE), True),
        ((TIGHT, RELEASE), (TIGHT.replace("13.4", "13.5"), RELEASE), False),
        ((TIGHT, RELEASE), (TIGHT, RECORD), False),
        ((TIGHT, RECORD), (TIGHT, RELEASE), False),
        ((COUNT, RELEASE), (TIGHT, RELEASE), False),
        ((COUNT, RELEASE), (COUNT, RECORD), True),
    ],
)
def test_a_merged_ledger_counts_both_sides(run, dpconf, ours, theirs, covered):
    Path("c.yaml").write_text(config(TIGHT, delta=1e-6))
    dpconf("ledger --init c.yaml")
    shown = merged(dpconf, *((config(keys, delta=1e-6), command) for keys, command in (ours, theirs)))
    assert (len(shown["entries"]), shown["covered"], run().code) == (2, covered, 0 if covered else 1)


def test_of_two_merged_totals_the_smaller_counts(run, dpconf):
    sides = ((config(COUNT, epsilon=epsilon), "ledger --init c.yaml", RELEASE) for epsilon in (2, 0.5))
    shown = merged(dpconf, *sides)
    assert (shown["total"]["epsilon"], shown["spent"]["epsilon"], run().code) == (0.5, 0.5, 1)


def test_a_streams_period_that_both_sides_ran_is_not_taken_for_the_next(run, dpconf):
    text = solved(group("stream", "kind: count, mechanism: gaussian", keys="decay: 0.5"), delta="1e-7").source.text
    Path("c.yaml").write_text(text, "utf-8")
    dpconf("ledger --init c.yaml")
    shown = merged(dpconf, (text, RELEASE), (text, RELEASE))
    assert (read_ledger(Path("c.ledger")).committed is not None, shown["covered"]) == (True, False)
    assert shown["spent"]["epsilon"] > 1
