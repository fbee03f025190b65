"""Seeded configs of any size. `plans.py FOLDER COUNT` writes so many distinct, solved ones."""

import random
import sys

STATISTICS = (
    "kind: count",
    "kind: count, group_by: g",
    "kind: sum, column: pay",
    "kind: sum, column: age, group_by: g",
    "kind: mean, column: age, center: 50",
    "kind: mean, column: pay, group_by: g",
    "kind: variance, column: age",
    "kind: quantile, column: age",
    "kind: custom, sensitivity: 3",
)
DEMANDING = (
    "kind: count, group_by: route",
    "kind: count, accuracy: {error: 400}",
    "kind: mean, column: age, accuracy: {error: 0.2}",
)
TRAINING = "  - {name: t, kind: training, sampling: poisson, sample_rate: 0.001, steps: 10000, weight: 1000}\n"
REPEATS = (1, 1, 4, 12)


def statistics(count, kinds=STATISTICS):
    rng = random.Random(count)
    lines = [
        f"  - {{name: r{n}, {rng.choice(kinds)}, weight: {rng.uniform(0.5, 5):.3f}, repeat: {rng.choice(REPEATS)}}}\n"
        for n in range(count)
    ]
    return (
        "version: 1\nprivacy: {unit: person, neighbors: add-remove, epsilon: 2, delta: 1e-8}\n"
        "dataset:\n  size: 1000000\n  max_rows_per_unit: 3\n"
        "  columns:\n    pay: {lower: 0, upper: 9000}\n    g: {categories: [a, b]}\n"
        "    age: {lower: 0, upper: 100, granularity: 1}\n"
        f"releases:\n{''.join(lines)}"
    )


def demanding(count):
    """With thresholds, accuracy targets and a training run."""
    return statistics(count - 1, STATISTICS + DEMANDING) + TRAINING


def training(steps):
    run = f"sampling: poisson, sample_rate: {100 / steps}, steps: {steps}"
    claim = "{unit: person, neighbors: add-remove, epsilon: 3, delta: 1e-9}"
    return f"version: 1\nprivacy: {claim}\nreleases:\n  - {{name: run, kind: training, {run}}}\n"


if __name__ == "__main__":
    from dpconf import DPConfigurator

    for number in range(int(sys.argv[2])):
        text = training(1000 + number) if number % 2 else statistics(6).replace("9000", f"9{number}")
        DPConfigurator.from_yaml(text).solve().save(f"{sys.argv[1]}/{number}.yaml")
