"""dpconf beside the other accountants, on one core. Prints the comparison tables of docs/benchmarks.md."""

import argparse
import json
import math
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean, median

ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
os.environ.update(ONE_THREAD)

from race_work import WORK  # noqa: E402

HERE = Path(__file__).parent
ENVIRONMENTS = {"dp-accounting": "accountants", "opake": "opake", "prv-accountant": "accountants", "Opacus": "opacus"}
ACCURACY, SECONDS, REPEATS = 1e-3, 40, 3
ROW_SECONDS = {"prv-accountant": 45, "Opacus": 45}
#: The first grid to try, as a share of ε. The last two libraries take the error that they may make.
COARSEST = {"dp-accounting": 0.02, "opake": 0.02, "prv-accountant": 0.0014, "Opacus": 0.0014}


class Worker:
    def __init__(self, name, python):
        command = [python, str(HERE / "race_worker.py"), name]
        self.name = name
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._process.stdout.readline()  # its imports must not share the core with a timed call

    def once(self, question, grid):
        print(json.dumps([question.method, [*question.arguments, grid], SECONDS]), file=self._process.stdin, flush=True)
        found = json.loads(self._process.stdout.readline())
        return found if "failure" in found else found | {"error": question.error(found["value"]), "grid": grid}

    def fastest(self, question, first):
        """Quick calls are timed a few times, and the least time counts."""
        again = (
            [self.once(question, first["grid"]) for _ in range(REPEATS - 1)] if first.get("seconds", 9) < 0.3 else []
        )
        return min([first, *again], key=lambda found: found.get("seconds", 0))

    def at_default(self, question):
        return self.fastest(question, self.once(question, None))

    def at_best_grid(self, question):
        """The coarsest grid that is accurate enough on this very question, which no user could know beforehand."""
        grid = COARSEST[self.name] * min(question.truths)
        for _ in range(30):
            found = self.once(question, grid)
            if found.get("failure") in ("slow", "cannot") or abs(found.get("error", 1)) <= ACCURACY:
                return self.fastest(question, found)
            # The error falls with the square of the grid at best, so grids that cannot be enough are skipped.
            grid /= 2 if abs(found.get("error", 1)) > 4 * ACCURACY else 2**0.5
        return {"failure": "fails"}


def duration(seconds):
    return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def row(title, name, answers, ours):
    good = [(found, own) for found, own in zip(answers, ours, strict=False) if "failure" not in found]
    if not good:
        reason = {"cannot": "has no Laplace mechanism", "slow": f"over {SECONDS} s", "fails": "fails"}
        return f"| {title} | {name} | {reason[answers[-1]['failure']]} | | | |"
    seconds = geometric_mean(found["seconds"] for found, _ in good)
    ratio = f"{seconds / geometric_mean(own['seconds'] for _, own in good):,.1f}×" if answers is not ours else ""
    errors = [found["error"] for found, _ in good]
    part = f" ({len(good)} of {len(ours)})" * (len(good) < len(ours))
    return (
        f"| {title} | {name}{part} | {duration(seconds)} | {ratio} | {min(errors):+.2%} to {max(errors):+.2%} | "
        f"{max(found['megabytes'] for found, _ in good):,.0f} MB |"
    )


def answers_of(ask, questions):
    """A library that is too slow for one question, or for the row, is not asked the rest."""
    found, end = [], time.perf_counter() + ROW_SECONDS.get(ask.__self__.name, math.inf)
    for question in questions:
        found.append(ask(question))
        if found[-1].get("failure") in ("slow", "cannot") or time.perf_counter() > end:
            break
    return found


def in_process(pythons, rows, seed):
    workers = [Worker(name, python) for name, python in pythons.items()]
    print("| Work | Library | Time | dpconf is faster by | Error on ε | Peak memory |\n| --- | --- |" + " ---: |" * 4)
    for key in rows:
        title, make, count = WORK[key]
        rng = random.Random(f"{seed} {key}")
        questions = [make(rng) for _ in range(count)]
        ours = answers_of(workers[0].at_default, questions)
        print(row(f"**{title}**", "**dpconf**", ours, ours), flush=True)
        for worker in workers[1:]:
            usual = answers_of(worker.at_default, questions)
            print(row("", f"{worker.name}, default", usual, ours), flush=True)
            if usual[0].get("failure") != "cannot":
                print(
                    row("", f"{worker.name}, best grid", answers_of(worker.at_best_grid, questions), ours), flush=True
                )


def process_seconds(command):
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, cwd=HERE)
    return time.perf_counter() - start


def whole_processes(pythons, seed):
    def ours(flags):
        return median(
            process_seconds([Path(sys.executable).with_name("dpconf"), "solve-sigma", *flags.split()]) for _ in range(5)
        )

    def theirs(name, program, times):
        return median(process_seconds([pythons[name], "-c", program]) for _ in range(times))

    rng = random.Random(f"{seed} sigma")
    runs = [WORK["sigma"][1](rng).arguments for _ in range(WORK["sigma"][2])]
    closed = "import dp_accounting; print(dp_accounting.get_sigma_gaussian(1, 1e-5))"
    lines = [("closed form", ours("--epsilon 1 --delta 1e-5"), "dp-accounting", theirs("dp-accounting", closed, 5))]
    own = geometric_mean(ours("--sample-rate {} --steps {} --epsilon {} --delta {}".format(*run)) for run in runs)
    for name in ("opake", "dp-accounting"):
        program = "from race_libraries import LIBRARIES; print(LIBRARIES[{!r}]().sigma(*{}, None))"
        lines.append(("DP-SGD", own, name, geometric_mean(theirs(name, program.format(name, run), 1) for run in runs)))
    print(
        "\n| `solve-sigma`, whole process | dpconf | Peer, at its default | dpconf is faster by |\n| --- |"
        + " ---: |" * 3
    )
    for title, own, name, other in lines:
        print(f"| {title} | {duration(own)} | {name}, {duration(other)} | {other / own:.1f}× |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers", type=Path, help="the folder of the peers' environments; without it, dpconf runs alone"
    )
    parser.add_argument("--seed", default="published")
    parser.add_argument("--libraries", nargs="*", choices=ENVIRONMENTS, default=ENVIRONMENTS)
    parser.add_argument("--rows", nargs="*", choices=[*WORK, "process"], default=[*WORK, "process"])
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    pythons = {"dpconf": sys.executable}
    pythons |= {
        name: options.peers.absolute() / ENVIRONMENTS[name] / "bin/python"
        for name in options.libraries
        if options.peers
    }
    in_process(pythons, [key for key in options.rows if key in WORK], options.seed)
    if options.peers and "process" in options.rows:
        whole_processes(pythons, options.seed)


if __name__ == "__main__":
    main()
