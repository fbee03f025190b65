import gc
import json
import shlex
import sys
from functools import cache
from typing import NamedTuple

import pytest
import typer.main
from hypothesis import HealthCheck, settings

from dpconf.cli.main import run

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# At its default pace, collecting cycles takes a twentieth of the time.
gc.set_threshold(50_000)


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(autouse=True)
def _outside_ci(monkeypatch):
    """A ledger behaves differently in CI, so the tests of that set the variable themselves."""
    monkeypatch.delenv("CI", raising=False)


@pytest.fixture(autouse=True, scope="session")
def _one_parser():
    """Typer builds every command's parser anew for each call, which would be a third of a short test's time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.main, "get_command", cache(typer.main.get_command))
        yield


@pytest.fixture
def engine():
    from dpconf.engine.embedded import connected

    with connected() as found:
        yield found


@pytest.fixture
def dpconf(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)

    def call(arguments):
        monkeypatch.setattr(sys, "argv", ["dpconf", *shlex.split(arguments)])
        monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
        with pytest.raises(SystemExit) as stop:
            run()
        result = Result(stop.value.code or 0, *capsys.readouterr())
        assert "Traceback" not in result.err, result.err
        return result

    return call
