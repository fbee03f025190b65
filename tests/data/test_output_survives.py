"""Tables that were paid for cannot be made again."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import config

from dpconf.engine import release
from dpconf.ledger import store

STOPPED_ONCE_CHARGED = """
import os
from dpconf.ledger import store
usual = store.append
def append(*arguments):
    usual(*arguments)
    for _ in range(2):
        os.kill(os.getpid(), {stop})
store.append = append
"""
COMMAND = "from dpconf.cli.main import run; run()"
PYTHON = "import dpconf; dpconf.DPConfigurator.load('c.yaml').release('d.csv')"
RELEASE = "release c.yaml --data d.csv"


@pytest.fixture(autouse=True)
def started(dpconf):
    Path("d.csv").write_text("land\nNO\nSE\n")
    Path("c.yaml").write_text(config("kind: count, group_by: land, scale: 1"))
    dpconf("ledger --init c.yaml")


def kept(pattern="c.released/*.csv"):
    (path,) = Path().glob(pattern)
    assert [line.split(",")[2] for line in path.read_text().splitlines()] == ["land", "NO", "SE", "DK"]
    return str(path)


@pytest.mark.parametrize(
    ("stop", "program", "flags", "code"),
    [
        (signal.SIGINT, COMMAND, "", 130),
        (signal.SIGINT, COMMAND, "-o t.csv", 130),
        (signal.SIGTERM, COMMAND, "", -signal.SIGTERM),
        (signal.SIGHUP, COMMAND, "-o t.csv", -signal.SIGHUP),
        (signal.SIGINT, PYTHON, "", -signal.SIGINT),
    ],
)
def test_a_stop_after_the_charge_waits_for_the_tables(stop, program, flags, code):
    def heed_signals():  # a test run in the background may have them ignored
        signal.signal(stop, signal.SIG_DFL)

    script = STOPPED_ONCE_CHARGED.format(stop=int(stop)) + program
    command = [sys.executable, "-c", script, *f"{RELEASE} {flags}".split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False, preexec_fn=heed_signals)
    assert done.returncode == code
    assert (kept("t.csv") if flags else kept()) in done.stderr


def test_a_stop_while_the_noise_is_drawn_spends_nothing(dpconf, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(release, "_published", stop)
    assert (dpconf(RELEASE).code, store.read_ledger(Path("c.ledger")).entries) == (130, ())


def test_a_closed_pipe_loses_nothing():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "dpconf", *RELEASE.split()]
    subprocess.run(command, stdout=writer, stderr=writer, check=False)
    os.close(writer)
    assert kept()


def test_an_output_that_has_become_unwritable_loses_nothing(dpconf, monkeypatch):
    usual = store.append

    def append(*arguments):
        usual(*arguments)
        Path("out").write_text("in the way")

    monkeypatch.setattr(store, "append", append)
    result = dpconf(f"{RELEASE} -o out/t.csv")
    assert (result.code, "DK" in result.out, kept() in result.err) == (2, True, True)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere file names are always in Unicode")
def test_a_name_that_no_file_can_have_loses_nothing(dpconf):
    Path("c.yaml").write_text(Path("c.yaml").read_text().replace("r0", "客户"), "utf-8")
    Path("c.ledger").unlink()
    dpconf("ledger --init c.yaml")
    in_ascii = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", COMMAND, *f"{RELEASE} -o out".split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=in_ascii)
    assert (done.returncode, "file names" in done.stderr, kept() in done.stderr) == (2, True, True)
