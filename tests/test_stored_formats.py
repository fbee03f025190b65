"""Files that users have stored must open, whole, in every later version. The files in `stored/` never change."""

import shutil
from pathlib import Path

import pytest
from helpers import ROOT

from dpconf.config.source import read_source
from dpconf.ledger.records import from_line, to_line
from dpconf.plan.load import load_plan

STORED = ROOT / "tests" / "stored"


@pytest.mark.parametrize(
    ("name", "releases", "lower", "upper"),
    [("config-v1.yaml", 20, 1.6047, 1.7089), ("config-v1-replace.yaml", 2, 0.4999, 1.9414)],
)
def test_a_config_opens_and_means_the_same(dpconf, name, releases, lower, upper):
    """A later accountant may be tighter, but not looser, and not below a loss that is known to occur."""
    audit = dpconf(f"audit '{STORED / name}' --format json").json["audits"][0]
    assert (audit["verdict"], len(audit["releases"])) == ("holds", releases)
    assert lower <= audit["epsilon"]["upper"] <= upper * 1.001
    assert audit["epsilon"]["lower"] >= lower * 0.999


def test_the_configs_hold_every_kind_of_version_1():
    kinds = {release.kind.name for path in STORED.glob("*.yaml") for release in load_plan(read_source(path)).walk()}
    assert len(kinds) == 19


@pytest.mark.parametrize(
    ("name", "entries", "spent"),
    [("committed-v1.ledger", 3, 0.29547), ("shared-v1.ledger", 3, 1.34873), ("python-v1.ledger", 2, 1.25)],
)
def test_a_ledger_opens_whole(dpconf, name, entries, spent):
    shown = dpconf(f"ledger '{STORED / name}' --format json").json
    assert (shown["covered"], len(shown["entries"])) == (True, entries)
    assert shown["spent"]["epsilon"] == pytest.approx(spent, rel=1e-3)
    lines = (STORED / name).read_text("utf-8").splitlines()
    assert [to_line(from_line(line)).decode().strip() for line in lines] == lines


def test_a_committed_plan_goes_on_where_it_stopped(dpconf):
    shutil.copy(STORED / "committed-v1.ledger", "dashboard.ledger")
    Path("dashboard.yaml").write_text(dpconf("ledger --committed").out, "utf-8")
    Path("d.csv").write_text("land\nNO\n")
    release = "release dashboard.yaml --data d.csv --format json --date"
    assert dpconf(f"{release} 2027-01-03").code == 1
    assert dpconf(f"{release} 2027-01-04").json["ledger"]["left"]["planned_runs"] == {"besökare": 26}
