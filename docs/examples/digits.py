"""Tune logistic regression by DP-SGD on scikit-learn's digits, to tell even ones from odd.

Run this file to compare Bayesian with grid search, with and without PCA. Its objectives also serve `dpconf tune`.
The digits are public, so NumPy's noise will do; for private data, train through `dpconf export --to opacus`.
"""

import sys
from pathlib import Path
from statistics import mean, stdev

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from dpconf.ml import diagnose, tune

CONFIG = Path(__file__).with_name("digits.yaml")
COMPONENTS, LEARNING_RATE = 12, 1.0

pixels, digit = load_digits(return_X_y=True)
# The basis is fitted on rows that stand for public data. Fitted on the training rows, it would cost budget.
PUBLIC, VALIDATION, TRAINING = np.split(np.random.default_rng(0).permutation(len(digit)), (197, 797))
LABELS = digit % 2
CENTRED = (pixels - pixels[PUBLIC].mean(axis=0)) / 16
REDUCED = PCA(COMPONENTS, svd_solver="full").fit(CENTRED[PUBLIC]).transform(CENTRED)


def chance(rows, weights):
    return 0.5 + 0.5 * np.tanh(rows @ weights / 2)


def train(rows, labels, settings, random):
    weights = np.zeros(rows.shape[1])
    for _ in range(settings.steps):
        batch = random.random(len(rows)) < settings.sample_rate
        gradients = (chance(rows[batch], weights) - labels[batch])[:, None] * rows[batch]
        norms = np.linalg.norm(gradients, axis=1, keepdims=True)
        total = (gradients / np.maximum(norms / settings.clip_norm, 1)).sum(axis=0)
        noise = random.normal(0, settings.noise_multiplier * settings.clip_norm, len(weights))
        weights -= LEARNING_RATE * (total + noise) / settings.batch_size
    return weights


def evaluate(features, settings, seed):
    rows = np.column_stack([features, np.ones(len(features))])
    weights = train(rows[TRAINING], LABELS[TRAINING], settings, np.random.default_rng(seed))
    return diagnose(LABELS[VALIDATION], chance(rows[VALIDATION], weights))


def plain(settings, seed=0):
    return evaluate(CENTRED, settings, seed)


def with_pca(settings, seed=0):
    return evaluate(REDUCED, settings, seed)


def compare(trials=24, seeds=10, epsilon=0.5):
    """For each model and search, the AUC of the chosen settings when they are trained again with fresh noise."""
    for objective in (plain, with_pca):
        for search in ("bayesian", "grid"):
            scores = []
            for seed in range(seeds):
                noises = iter(range(1000 * seed, 1000 * (seed + 1)))
                found = tune(
                    lambda settings, train=objective, noises=noises: train(settings, next(noises)),
                    CONFIG,
                    private=False,
                    epsilon=epsilon,
                    trials=trials,
                    search=search,
                    seed=seed,
                )
                scores.append(mean(float(objective(found.chosen.settings, next(noises))) for _ in range(5)))
            yield objective.__name__, search, len(found.trials), scores


if __name__ == "__main__":
    for epsilon in map(float, sys.argv[1:] or (0.5, 2)):
        for model, search, trials, scores in compare(trials=27, epsilon=epsilon):
            error = stdev(scores) / len(scores) ** 0.5
            print(f"ε = {epsilon}, {model}, {search}, {trials} trials: AUC {mean(scores):.3f} ± {error:.3f}")
