"""Resamples in which a class has no rows, or no weight."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_predict

import thalweg as tw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of short training and of small classes

X = np.random.default_rng(0).normal(size=(60, 3))
THREE = np.append([2, 2], X[2:, 0] > 0)
CLASSIFIERS = [
    *map(tw.LinearClassifier, ["logistic", "hinge", "squared"]),
    tw.LinearClassifierCV(alphas=2, cv=2),
    tw.LogisticRegression(),
    tw.LinearSVC(class_weight="balanced"),
    tw.SVC(probability=True),
    tw.SVC(kernel="linear"),
    tw.KernelClassifier(),
    tw.KernelClassifier("logistic", centers=5),
    tw.KernelPerceptron(max_epochs=3),
    tw.Perceptron(average=True, max_epochs=3),
    tw.OnlineClassifier(epochs=2),
    tw.MLPClassifier((3,), max_epochs=2),
]


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize(("labels", "winner"), [("ab", "a"), ("ab", "b"), ("abcd", "c")])
@pytest.mark.parametrize("rows", [X, scipy.sparse.csr_array(X)], ids=["dense", "sparse"])
def test_the_only_class_with_weight_is_predicted_everywhere(model, labels, winner, rows, tmp_path):
    y = np.resize(list(labels), 60)
    tw.save(clone(model).fit(rows, y, sample_weight=y == winner), tmp_path / "m")
    fitted = tw.load(tmp_path / "m")
    assert fitted.classes_.tolist() == list(labels)
    assert set(fitted.predict(100 * rows)) == {winner}
    assert fitted.decision_function(rows).shape == ((60,) if labels == "ab" else (60, 4))
    if hasattr(fitted, "predict_proba"):
        assert_allclose(fitted.predict_proba(rows)[:, labels.index(winner)], 1, atol=1e-6)


@pytest.mark.parametrize(
    "model", [*CLASSIFIERS, tw.KernelClassifier(centers=9), tw.SVC(kernel="poly")], ids=repr
)
@pytest.mark.parametrize(("labels", "absent"), [("abc", "a"), ("abcd", "bd"), ("abcde", "ad")])
@pytest.mark.parametrize("rows", [X, scipy.sparse.csr_array(X)], ids=["dense", "sparse"])
def test_classes_without_weight_stay_and_leave_the_others_alone(model, labels, absent, rows, tmp_path):
    y = np.array(list(labels))[X[:, 0].argsort().argsort() * len(labels) // 60]
    kept = ~np.isin(y, list(absent))
    tw.save(clone(model).fit(rows, y, sample_weight=kept), tmp_path / "m")
    fitted = tw.load(tmp_path / "m")
    assert fitted.classes_.tolist() == list(labels)
    assert fitted.decision_function(rows).shape == (60, len(labels))
    assert not set(fitted.predict(rows)) & set(absent)
    if type(model) in (tw.LinearClassifier, tw.SVC, tw.Perceptron, tw.KernelPerceptron):
        dropped = clone(model).fit(rows[kept], y[kept])
        assert_array_equal(fitted.predict(rows), dropped.predict(rows))
        if hasattr(model, "predict_proba"):
            columns = np.isin(fitted.classes_, dropped.classes_)
            assert_allclose(fitted.predict_proba(rows)[:, columns], dropped.predict_proba(rows), atol=1e-4)


@pytest.mark.parametrize("classes", [3, 4])
def test_logistic_regression_without_a_class_agrees_with_scikit_learn(classes):
    y = X[:, 0].argsort().argsort() * classes // 60
    found, expected = (
        kind(tol=1e-10).fit(X, y, 1.0 * (y != 1)) for kind in (tw.LogisticRegression, LogisticRegression)
    )
    assert_allclose(found.coef_, expected.coef_, atol=1e-4)
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-4)


def test_the_certificate_of_a_constant_model_is_true():
    y = np.arange(60) % 2
    model = tw.LinearClassifier().fit(X, y, y)
    assert model.certificate_.converged
    assert model.certificate_.objective == pytest.approx(np.logaddexp(0, -model.decision_function(X)).mean())
    assert not tw.LinearClassifier(fit_intercept=False).fit(X, y, y).certificate_.converged


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize("y", [np.arange(60) < 2, THREE], ids=["two", "three"])
def test_ensembles_survive_a_rare_class(model, y):
    classes = len(set(y))
    bagging = BaggingClassifier(model, n_estimators=4, max_samples=20, random_state=0).fit(X, y)
    assert any(not {0, 1} & set(rows) for rows in bagging.estimators_samples_)
    assert_allclose(bagging.predict_proba(X).sum(axis=1), 1)
    assert bagging.predict_proba(X).shape == (60, classes)
    weights = np.arange(60) >= 2
    assert bagging.decision_function(X).shape == ((60,) if classes == 2 else (60, 3))
    if classes == 2:
        boosted = AdaBoostClassifier(model, n_estimators=2).fit(X, y, weights)
        assert not boosted.predict(X).any()
    calibrated = CalibratedClassifierCV(model, cv=2).fit(X, y, 1.0 * (np.arange(60) > 0))
    assert_allclose(calibrated.predict_proba(X).sum(axis=1), 1)


def test_a_fold_without_a_class_gives_it_no_probability():
    with pytest.warns(RuntimeWarning, match="Number of classes in training fold"):
        found = cross_val_predict(tw.LinearClassifier(), X, THREE, cv=KFold(3), method="predict_proba")
    assert_array_equal(found[:20, 2], 0)
    assert_allclose(found[:20, :2], tw.LinearClassifier().fit(X[20:], THREE[20:]).predict_proba(X[:20]))


@pytest.mark.parametrize("y", [np.isin(np.arange(60), [0, 1, 25]), np.where(np.arange(60) == 25, 2, THREE)])
def test_a_fold_without_a_class_has_its_true_log_loss(y):
    model = tw.LinearClassifierCV(alphas=[0.1], cv=KFold(3), scoring="neg_log_loss").fit(X, y)
    probabilities = tw.LinearClassifier(alpha=0.1).fit(X[:40], y[:40]).predict_proba(X[40:])
    assert model.cv_scores_[0, 2] == pytest.approx(
        -log_loss(y[40:], probabilities, labels=np.unique(y)), rel=1e-3
    )


@pytest.mark.parametrize(
    "scoring",
    ["neg_brier_score", "roc_auc_ovr", "roc_auc_ovo", "top_k_accuracy", "f1_macro", "average_precision"],
)
def test_any_scorer_chooses_alpha_although_folds_lack_a_class(scoring):
    model = tw.LinearClassifierCV(alphas=3, scoring=scoring).fit(X, np.append([2] * 3, X[3:, 0] > 0))
    assert np.isfinite(model.cv_scores_).all(axis=0).sum() >= 3
    assert model.score(X[3:], X[3:, 0] > 0) > 0.4
