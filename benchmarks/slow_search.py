"""Search seeded random configs for the slowest to solve, to audit in every format, and to verify.

Each command runs in a fork of a process that has only made the imports, so no cache answers it. It is stopped at a
limit of processor time. What a real start takes beyond that is measured on an ordinary DP-SGD config, and added.
`random_plans.py SEED` prints the config of a seed.
"""

import argparse
import gc
import importlib
import json
import math
import os
import pkgutil
import re
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from random_plans import random_plan

from dpconf.cli.main import make_app, run

#: One audit writes every format, which is at least the work of any one of them.
COMMANDS = {
    "solve": "solve open.yaml -o solved.yaml --force --format json",
    "audit": "audit solved.yaml -o report.html -o report.md -o report.json -o report.sarif",
    "verify": "audit solved.yaml --verify",
}
#: The goal is so many times an ordinary audit, which is about this long on a quick machine.
GOAL_MULTIPLE = 10
GOAL_SECONDS = 5
ORDINARY = """version: 1
privacy: {unit: person, neighbors: add-remove, epsilon: 3, delta: 1e-6}
dataset: {max_rows_per_unit: 1}
releases: [{name: model, kind: training, sampling: poisson, dataset_size: 60000, batch_size: 256, epochs: 15}]
"""
_PRELOADED = ("accounting", "audit", "config", "core", "report", "solve", "utility", "verify")
_WORST_RATIO = 1.025  # a file check may take 2%
_REFUSED = (1, 2)
_NOT_ESTABLISHED = 3


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    #: Negative if a signal ended it.
    exit_code: int
    errors: str


def preload():
    """Makes about the imports that the commands would."""
    for name in _PRELOADED:
        package = importlib.import_module(f"dpconf.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    make_app()
    gc.freeze()


def in_worker(arguments, limit):
    """Runs a command, and never returns."""
    os.dup2(os.open("output.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
    os.dup2(os.open("errors.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    signal.setitimer(signal.ITIMER_PROF, limit)
    sys.argv = ["dpconf", *arguments.split()]
    try:
        run()
    except SystemExit as stop:
        sys.stderr.flush()
        os._exit(stop.code or 0)
    os._exit(0)


def timed(arguments, limit):
    worker = os.fork()
    if not worker:
        in_worker(arguments, limit)
    _, status, usage = os.wait4(worker, 0)
    errors = " ".join(Path("errors.txt").read_text().split())
    return Timing(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status), errors)


def from_the_start(arguments):
    """The processor time of a command in a new process: the median of five runs."""

    def once():
        before = sum(os.times()[2:4])
        subprocess.run([sys.executable, "-m", "dpconf", *arguments.split()], capture_output=True, check=True)
        return sum(os.times()[2:4]) - before

    return statistics.median(once() for _ in range(5))


def start_times(limit):
    """By command: what it takes in a new process beyond what it takes in a fork."""
    Path("open.yaml").write_text(ORDINARY)
    return {name: from_the_start(arguments) - timed(arguments, limit).seconds for name, arguments in COMMANDS.items()}


def remark(command, timing, imports):
    """What is wrong with a run, or worth reading."""
    if timing.exit_code == -signal.SIGPROF:
        return "stopped at the limit"
    if command == "solve" and timing.exit_code in _REFUSED:
        return f"refused: {timing.errors[:200]}"
    if timing.exit_code == _NOT_ESTABLISHED:
        return "not established"
    if timing.exit_code not in (0, 1):  # a rule may fail a plan that solves
        return f"crashed: {timing.errors[-300:]}"
    if command == "solve" and not re.search("mechanism: (laplace|gaussian)", Path("open.yaml").read_text()):
        ratios = json.loads(Path("output.txt").read_text())["rmse_over_usual_practice"]
        if max(ratios.values(), default=0) > _WORST_RATIO:
            return f"more error than the usual practice: {ratios}"
    return "slow" if timing.seconds + imports > GOAL_SECONDS else ""


def summary(command, timings, imports, ordinary):
    ranked = sorted(timings, key=lambda seed: timings[seed].seconds)
    seconds = [timings[seed].seconds + imports for seed in ranked]
    median, rare, worst = (seconds[math.ceil(share * len(seconds)) - 1] for share in (0.5, 0.99, 1))
    goals = (GOAL_SECONDS, GOAL_MULTIPLE * ordinary)
    missed = " | ".join(str(sum(taken > goal for taken in seconds)) for goal in goals)
    memory = max(timing.megabytes for timing in timings.values())
    times = f"{median:.1f} s | {rare:.1f} s | {worst:.1f} s (seed {ranked[-1]})"
    return f"| {command} | {len(seconds)} | {times} | {missed} | {memory:.0f} MB |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=300, help="how many configs")
    parser.add_argument("--limit", type=float, default=60, help="seconds of processor time for one command")
    options = parser.parse_args()
    preload()
    timings = {command: {} for command in COMMANDS}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        imports = start_times(options.limit)
        ordinary = from_the_start("audit solved.yaml")
        for seed in range(options.first, options.first + options.count):
            Path("open.yaml").write_text(random_plan(seed))
            for command, arguments in COMMANDS.items():
                timing = timings[command][seed] = timed(arguments, options.limit)
                if said := remark(command, timing, imports[command]):
                    print(f"seed {seed}, {command}, {timing.seconds + imports[command]:.1f} s: {said}", flush=True)
                if command == "solve" and timing.exit_code:
                    break
    starts = ", ".join(f"{seconds:.2f} s for {command}" for command, seconds in imports.items())
    print(f"\nAn ordinary audit takes {ordinary:.2f} s. The times include a start of {starts}.\n")
    over = f"Over {GOAL_SECONDS} s | Over {GOAL_MULTIPLE} audits"
    print(f"| Command | Configs | Median | 99th percentile | Worst | {over} | Most memory |")
    print("| --- |" + " ---: |" * 7)
    for command in COMMANDS:
        print(summary(command, timings[command], imports[command], ordinary))


if __name__ == "__main__":
    main()
