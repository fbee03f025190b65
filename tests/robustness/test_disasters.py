"""A full disk, a read-only folder or Ctrl-C leaves the files that exist as they were."""

import errno
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import config

FILES = {
    "open.yaml": config("kind: count"),
    "c.yaml": config("kind: count, scale: 4, repeat: 4"),
    "c.ledger": '{"dpconf_ledger": 1, "epsilon": "1", "delta": "0"}\n',
    "d.csv": "land\nNO\n",
    **dict.fromkeys(("old.yaml", "old.html", "old.json", "old.py", "old.csv", "old.svg"), "precious"),
}
WRITERS = [
    "choose --no-input --unit person --kind number --sensitivity 1 --delta 0 --epsilon 1 -o old.yaml --force",
    "solve open.yaml --write",
    "audit c.yaml -o old.html",
    "schema -o old.json",
    "compare --points 2 -o old.svg",
    "export c.yaml --to opendp -o old.py --force",
    "release c.yaml --data d.csv -o old.csv",
    "ledger c.ledger --record other --epsilon 0.1",
]
each_writer = pytest.mark.parametrize("command", WRITERS, ids=lambda command: command.split()[0])


@pytest.fixture(autouse=True)
def files(dpconf):
    for name, text in FILES.items():
        Path(name).write_text(text)


def contents():
    return {path.name: path.read_text() for path in Path().iterdir() if path.suffix != ".lock"}


def process(command, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | options
    return subprocess.run([sys.executable, "-B", "-m", "dpconf", *command.split()], check=False, **options)


@each_writer
def test_a_write_that_fails_part_way(command):
    """A cap on file size fails a write after some bytes, as a full disk does."""
    done = process(command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60, 60)))
    assert (done.returncode, "cannot write it" in done.stderr, contents()) == (2, True, FILES)
    assert "95%" not in done.stdout or not command.startswith("release")


@each_writer
def test_a_read_only_folder(dpconf, monkeypatch, command):
    """Simulated, since permissions do not stop root."""
    usual = Path.open

    def read_only(path, mode="r", *arguments, **options):
        if "r" not in mode and Path.cwd() in path.absolute().parents:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))
        return usual(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", read_only)
    result = dpconf(command)
    assert (result.code, "Read-only" in result.err, contents()) == (2, True, FILES)


@each_writer
def test_an_interrupt_during_a_write(dpconf, monkeypatch, command):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    assert (dpconf(command).code, contents()) == (130, FILES)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_tables_that_cannot_be_printed_are_kept(unbuffered):
    with Path("/dev/full").open("w") as full:
        done = process("release c.yaml --data d.csv", stdout=full, env=os.environ | {"PYTHONUNBUFFERED": unbuffered})
    assert (done.returncode, "Wrote c.unprinted.csv" in done.stderr) == (2, True)
    assert Path("c.unprinted.csv").read_text().startswith("release,measure,value")


@pytest.mark.parametrize("command", [*WRITERS[:2], *WRITERS[4:], "simulate c.yaml --data d.csv"])
def test_a_plain_terminal_whose_reader_has_gone(command):
    reader, writer = os.pipe()
    os.close(reader)
    done = process(command, stdout=writer, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    os.close(writer)
    assert (done.returncode, done.stderr.isascii(), "Error" in done.stderr) == (0, True, False), done.stderr
