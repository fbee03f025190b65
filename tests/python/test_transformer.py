import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from dpconf import Budget, BudgetExceeded, InputError, compute_epsilon
from dpconf.ml import DPTransformer

FEATURES, LABELS = load_iris(return_X_y=True, as_frame=True)
#: These compare two transforms, which differ by their fresh noise.
REPEATABLE = (
    "check_estimators_pickle",
    "check_fit_idempotent",
)


@parametrize_with_checks(
    [DPTransformer(bounds=(-5, 5), epsilon=1)], expected_failed_checks=lambda _: dict.fromkeys(REPEATABLE, "noise")
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("features", "delta", "name"), [(3, 1e-5, "laplace"), (7, 1e-5, "gaussian"), (7, 0, "laplace")]
)
def test_the_noise_covers_the_whole_record(features, delta, name):
    highs = 10.0 ** np.arange(features)
    model = DPTransformer(bounds=(-highs, highs), epsilon=1, delta=delta)
    noise = model.fit_transform(np.full((6000, features), np.inf)) - highs
    assert model.mechanism_ == name
    assert noise.std(axis=0) == pytest.approx(model.scale_ * (2**0.5 if name == "laplace" else 1), rel=0.09)
    assert np.abs(noise.mean(axis=0) / noise.std(axis=0)).max() < 0.08
    moves = 2 * highs / model.scale_
    spent = moves.sum() if name == "laplace" else compute_epsilon(sigma=1 / np.linalg.norm(moves), delta=delta).upper
    assert spent == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("bounds", [([0, 10], [1, 20]), [(0, 1), (10, 20)], (np.array([0, 10]), np.array([1, 20]))])
def test_bounds_for_each_feature(bounds):
    found = DPTransformer(bounds=bounds, epsilon=1e6).fit_transform([[-5, 99], [np.nan, 12]])
    assert found == pytest.approx(np.array([[0, 20], [0.5, 12]]), abs=0.01)


@pytest.mark.parametrize("bounds", [None, (1, 1), (0, np.inf), ([0, 0, 0], [1, 1, 1]), [(0, 1)] * 3])
def test_bad_bounds(bounds):
    with pytest.raises(InputError, match="bounds"):
        DPTransformer(bounds=bounds, epsilon=1).fit(FEATURES)


def pipeline(budget):
    noise = DPTransformer(bounds=(0, 8), epsilon=100, budget=budget)
    return make_pipeline(noise, StandardScaler(), PCA(2), LogisticRegression())


def test_every_transform_is_charged_and_fit_is_free():
    model = DPTransformer(bounds=(0, 8), epsilon=0.5, budget=(budget := Budget(epsilon=1))).set_output(
        transform="pandas"
    )
    assert model.fit(FEATURES).budget.spent.epsilon == 0
    pd.testing.assert_index_equal(model.transform(FEATURES).columns, FEATURES.columns)
    clone(model).fit_transform(FEATURES)
    with pytest.raises(BudgetExceeded):
        model.transform(FEATURES)
    assert budget.spent.epsilon == 1


@pytest.mark.parametrize("jobs", [1, 2])
def test_cross_validation_reaches_the_callers_budget(jobs):
    budget = Budget(epsilon=650)
    assert cross_val_score(pipeline(budget), FEATURES, LABELS, cv=3, n_jobs=jobs).mean() > 0.6
    assert budget.spent.epsilon == 600
    with pytest.raises(ValueError, match="BudgetExceeded"):
        cross_val_score(pipeline(budget), FEATURES, LABELS, cv=3, n_jobs=jobs)


def test_bounds_by_name_and_an_ambiguous_form():
    frame = pd.DataFrame({"a": [50.0], "b": [50.0]})
    for bounds in ({"b": (0, 100), "a": (0, 1)}, (0, pd.Series({"b": 100, "a": 1})), ((0, 0), (1, 100))):
        assert DPTransformer(bounds, epsilon=1e6).fit_transform(frame)[0] == pytest.approx([1, 50], abs=0.01)
    with pytest.raises(InputError, match="two pairs"):
        DPTransformer([[0, 1], [18, 90]], epsilon=1).fit(frame)
