"""Offsets: scores are x·w + b + offset in every fit and prediction."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import sklearn
from proofs import assert_bounds_error
from reference import KINDS, KINKED, estimator, losses, make_data, objective, optimum
from scipy.optimize import brentq
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, mean_absolute_error, r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import thalweg as tw
from thalweg.solvers.planning.planner import forcing


def data(kind, rows=120, columns=5, density=1.0):
    """The offset has a column for each output, and is related to the features, so leaving it out shows."""
    X, y = make_data(kind, rows, columns, density=density)
    noise = np.random.default_rng(1).normal(size=(rows, 3 if kind == "softmax" else 1))
    return X, y, 0.7 * noise + 0.5 * X[:, : noise.shape[1]] - 1.0


def assert_optimal(model, kind, X, y, offset, weights=None):
    terms = model.alpha_, model.l1_ratio
    best = optimum(kind, X, y, *terms, model.constraint, model.fit_intercept, weights, offset)
    value = objective(kind, X, y, model.coef_, model.intercept_, *terms, weights, offset)
    proof = model.certificate_
    assert proof.converged
    assert proof.proven
    assert proof.objective == pytest.approx(value, rel=1e-9, abs=proof.gap)
    assert_bounds_error(proof.gap, value, best)
    assert proof.gap <= (1e-4 if kind in KINKED else 1e-6) * max(abs(best), 1.0)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("kind", KINDS)
def test_every_loss_reaches_the_optimum(kind, l1_ratio):
    X, y, offset = data(kind)
    weights = np.random.default_rng(2).integers(0, 4, len(y)).astype(float)
    model = estimator(kind, alpha=0.02, l1_ratio=l1_ratio).fit(X, y, weights, offset)
    assert_optimal(model, kind, X, y, offset, weights)


@pytest.mark.parametrize(
    "options", [{"fit_intercept": False}, {"alpha": 0.0}, {"constraint": tw.constraints.Simplex()}], ids=str
)
@pytest.mark.parametrize("kind", ["poisson", "hinge", "softmax"])
def test_other_kinds_of_problem(kind, options):
    X, y, offset = data(kind)
    assert_optimal(estimator(kind, **options).fit(X, y, offset=offset), kind, X, y, offset)


@pytest.mark.parametrize(
    ("route", "kind", "shape", "l1_ratio"),
    [
        ("newton", "hinge", (120, 5), 0.0),
        ("newton_qr", "poisson", (120, 5), 0.0),
        ("newton_cg", "poisson", (120, 5), 0.0),
        ("lbfgs", "logistic", (120, 5), 0.0),
        ("interior_point", "hinge", (120, 5), 0.5),
        ("dual_coordinate_descent", "hinge", (40, 80), 0.0),
        ("dual_coordinate_descent", "poisson", (40, 80), 0.0),
        ("dual_residuals", "squared_margin", (40, 80), 0.0),
        ("row_space", "logistic", (40, 80), 0.0),
        ("working_set", "poisson", (40, 400), 1.0),
        ("proximal_newton_cg", "logistic", (120, 5), 1.0),
        ("admm", "poisson", (120, 5), 1.0),
    ],
)
@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_each_route_alone(route, kind, shape, l1_ratio, storage):
    X, y, offset = data(kind, *shape, density=0.5)
    with forcing(route):
        model = estimator(kind, alpha=0.1, l1_ratio=l1_ratio, tol=1e-7).fit(storage(X), y, offset=offset)
    assert_optimal(model, kind, X, y, offset)


def test_sparse_softmax():
    X, y, offset = data("softmax")
    with forcing("sparse_softmax"):
        model = estimator("softmax", alpha=0.02, l1_ratio=1.0).fit(X, y, offset=offset)
    assert_optimal(model, "softmax", X, y, offset)


def test_exposure_gives_each_group_its_rate_also_on_many_rows():
    """Unpenalised, a group's rate is its counts over its exposure."""
    rng = np.random.default_rng(0)
    group, exposure = rng.integers(0, 3, 70_000), rng.lognormal(3, 2, 70_000)
    X, y = np.eye(3)[group, 1:], rng.poisson(exposure * np.array([0.01, 0.02, 0.05])[group])
    model = tw.LinearRegressor("poisson", alpha=0).fit(X, y, offset=np.log(exposure))
    rates = np.bincount(group, y) / np.bincount(group, exposure)
    assert "from_sample" in model.certificate_.routes
    np.testing.assert_allclose(model.predict(X), rates[group], rtol=1e-5)
    np.testing.assert_allclose(model.predict(X, np.log(exposure)), rates[group] * exposure, rtol=1e-5)


@pytest.mark.parametrize("level", [-800.0, 1e6])
@pytest.mark.parametrize("kind", ["poisson", "logistic", "hinge", "huber"])
def test_the_intercept_absorbs_a_common_level(kind, level):
    X, y, offset = data(kind)
    plain, moved = (estimator(kind).fit(X, y, offset=offset + shift) for shift in (0.0, level))
    assert moved.certificate_.converged
    np.testing.assert_allclose(moved.coef_, plain.coef_, atol=1e-6)
    np.testing.assert_allclose(moved.intercept_ + level, plain.intercept_, atol=1e-6)


@pytest.mark.parametrize("spread", [1.0, 30.0])
@pytest.mark.parametrize("kind", ["poisson", "logistic", "exponential", "hinge", "softmax"])
def test_the_relative_gap_is_measured_against_the_best_intercept(kind, spread):
    X, y, offset = data(kind)
    offset = offset * (min(spread, 5.0) if kind in ("poisson", "exponential") else spread)
    model = estimator(kind)
    baseline = model._prepared(X, y, None, model._settings(), offset).problems[0].baseline
    best = optimum(kind, 0 * X, y, 1.0, offset=offset) - baseline.saturated
    assert baseline.excess == pytest.approx(best, rel=0.02)


def test_several_targets_and_one_vs_rest_have_a_column_each():
    X, labels, offset = data("softmax")
    counts = np.random.default_rng(3).poisson(np.exp(offset + 1))
    together = tw.LinearRegressor("poisson").fit(X, counts, offset=offset)
    rivals = tw.LinearClassifier("squared_hinge").fit(X, labels, offset=offset)
    for k in range(3):
        alone = tw.LinearRegressor("poisson").fit(X, counts[:, k], offset=offset[:, k])
        np.testing.assert_allclose(together.predict(X, offset)[:, k], alone.predict(X, offset[:, k]))
        alone = tw.LinearClassifier("squared_hinge").fit(X, labels == k, offset=offset[:, k])
        np.testing.assert_allclose(rivals.coef_[k], alone.coef_[0], atol=1e-8)


def test_a_class_without_weight_keeps_its_column_of_the_offset():
    X, y, offset = data("softmax")
    kept = y != 1
    model = tw.LinearClassifier().fit(X, y, kept, offset)
    pair = tw.LinearClassifier().fit(X[kept], y[kept], offset=(offset[:, 2] - offset[:, 0])[kept])
    expected = pair.predict_proba(X, offset[:, 2] - offset[:, 0])
    np.testing.assert_allclose(model.predict_proba(X, offset)[:, [0, 2]], expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["logistic", "softmax"])
def test_predictions_of_a_classifier(kind):
    X, y, offset = data(kind)
    model = estimator(kind).fit(X, y, offset=offset)
    z = X @ model.coef_.T + model.intercept_ + offset
    chances = softmax(z, axis=1) if kind == "softmax" else np.hstack([expit(-z), expit(z)])
    np.testing.assert_allclose(model.decision_function(X, offset=offset), z.squeeze())
    np.testing.assert_allclose(model.predict_proba(X, offset=offset), chances)
    np.testing.assert_allclose(model.predict_log_proba(X, offset=offset), np.log(chances))
    assert (model.predict(X, offset=offset) == chances.argmax(axis=1)).all()
    assert model.score(X, y, offset=offset) == np.mean(chances.argmax(axis=1) == y)
    np.testing.assert_allclose(model.decision_function(X), (z - offset).squeeze())  # nothing is kept


@pytest.mark.parametrize("kind", ["poisson", "logistic", "softmax", "absolute"])
def test_a_lasso_path_starts_where_the_first_feature_enters(kind):
    X, y, offset = data(kind)
    path = estimator(kind, l1_ratio=1.0).path(X, y, alphas=4, offset=offset)
    assert not path.coefs[0].any()
    below = estimator(kind, alpha=path.alphas[0] * (0.97 if kind in KINKED else 0.9999), l1_ratio=1.0)
    assert below.fit(X, y, offset=offset).coef_.any()
    last = estimator(kind, alpha=path.alphas[-1], l1_ratio=1.0).fit(X, y, offset=offset)
    np.testing.assert_allclose(path.coefs[-1], last.coef_.squeeze(), atol=1e-4)


def test_a_flat_model_has_the_intercept_that_balances_the_slopes():
    X, y, offset = data("logistic")
    model = tw.LinearClassifier(alpha=10.0, l1_ratio=1.0).fit(X, y, offset=offset)
    assert model.intercept_[0] == pytest.approx(brentq(lambda b: np.mean(expit(b + offset[:, 0]) - y), -9, 9))


def _held_out_loss(kind):
    return lambda model, X, y, offset: (
        -losses(kind, y, X @ model.coef_.reshape(-1, 5).T + model.intercept_ + offset).mean()
    )


@pytest.mark.parametrize(
    ("kind", "scoring", "expected"),
    [
        *((kind, None, _held_out_loss(kind)) for kind in ("squared", "huber", "poisson", "softmax")),
        ("squared", "r2", lambda model, X, y, o: r2_score(y, model.predict(X, o))),
        (
            "poisson",
            "neg_mean_absolute_error",
            lambda model, X, y, o: -mean_absolute_error(y, model.predict(X, o)),
        ),
        ("logistic", "neg_log_loss", lambda model, X, y, o: -log_loss(y, model.predict_proba(X, o))),
        ("squared_margin", None, lambda model, X, y, o: np.mean(model.predict(X, o) == y)),
    ],
)
def test_cross_validation_cuts_the_offset_by_folds(kind, scoring, expected):
    (X, y, offset), folds, single = data(kind), KFold(3), estimator(kind)
    search = tw.LinearRegressorCV if isinstance(single, tw.LinearRegressor) else tw.LinearClassifierCV
    model = search(single.loss, [0.3, 0.01], cv=folds, scoring=scoring).fit(X, y, offset=offset)
    for alpha, scores in zip(model.alphas_, model.cv_scores_, strict=True):
        for (train, test), score in zip(folds.split(X), scores, strict=True):
            single.set_params(alpha=alpha).fit(X[train], y[train], offset=offset[train])
            assert score == pytest.approx(expected(single, X[test], y[test], offset[test]), rel=1e-6)
    single.set_params(alpha=model.alpha_).fit(X, y, offset=offset)
    assert model.score(X, y, offset=offset) == pytest.approx(single.score(X, y, offset=offset))
    np.testing.assert_allclose(model.curve(X, y, offset=offset)[1], model.cv_scores_)


@pytest.mark.parametrize("kind", ["poisson", "logistic"])
def test_a_grid_search_over_a_pipeline_routes_the_offset(kind):
    (X, y, offset), folds = data(kind), KFold(3)
    pipeline = make_pipeline(StandardScaler(), estimator(kind))
    grid = {f"{pipeline.steps[-1][0]}__alpha": [0.1]}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(pipeline, grid, cv=folds).fit(X, y, offset=offset)
        predictions = search.best_estimator_.predict(X, offset=offset)
    for k, (train, test) in enumerate(folds.split(X)):
        scaled = StandardScaler().fit(X[train]).transform(X)
        model = estimator(kind, alpha=0.1).fit(scaled[train], y[train], offset=offset[train])
        score = model.score(scaled[test], y[test], offset=offset[test])
        assert search.cv_results_[f"split{k}_test_score"][0] == pytest.approx(score)
    scaled = StandardScaler().fit_transform(X)
    np.testing.assert_allclose(predictions, model.fit(scaled, y, offset=offset).predict(scaled, offset))


@pytest.mark.parametrize(
    ("kind", "solver"),
    [
        ("poisson", tw.solvers.Newton()),
        ("poisson", tw.solvers.GradientDescent()),
        ("hinge", tw.solvers.GradientDescent()),
        ("logistic", tw.solvers.GradientDescent(step=1.0)),
        ("squared", tw.solvers.SGD()),
    ],
    ids=str,
)
def test_named_methods(kind, solver):
    X, y, offset = data(kind)
    assert_optimal(estimator(kind, alpha=0.1, solver=solver).fit(X, y, offset=offset), kind, X, y, offset)


def test_a_long_run_of_plain_steps_keeps_the_offset():
    X, y, offset = data("logistic", rows=20, columns=2)
    solver = tw.solvers.GradientDescent(step=0.5, iterations=20_000)
    assert_optimal(tw.LinearClassifier(solver=solver).fit(X, y, offset=offset), "logistic", X, y, offset)


def test_separable_rows_have_no_minimiser_whatever_the_offset():
    X, _, offset = data("logistic")
    with pytest.warns(ConvergenceWarning, match="no minimiser"):
        tw.LinearClassifier(alpha=0).fit(X, X[:, 1] > 0, offset=5 * offset)


@pytest.mark.parametrize("chunks", [None, 40, 50], ids=["in_memory", "aligned", "cut_otherwise"])
@pytest.mark.parametrize("kind", ["poisson", "huber", "logistic", "softmax", "squared_margin"])
def test_dask(kind, chunks):
    X, y, offset = data(kind)
    weights = np.random.default_rng(2).integers(0, 4, len(y)).astype(float)
    lazy_X = da.from_array(X, chunks=(40, -1))
    lazy_offset = offset if chunks is None else da.from_array(offset, chunks=(chunks, -1))
    model, local = (
        estimator(kind).fit(lazy_X, y, weights, lazy_offset),
        estimator(kind).fit(X, y, weights, offset),
    )
    assert model.alpha_ == pytest.approx(local.alpha_)
    assert_optimal(model, kind, X, y, offset, weights)
    np.testing.assert_allclose(model.predict(lazy_X, lazy_offset).compute(), model.predict(X, offset))
    assert model.score(lazy_X, y, offset=lazy_offset) == pytest.approx(model.score(X, y, offset=offset))


@pytest.mark.parametrize(
    ("offset", "message"),
    [
        (np.zeros(119), r"offset has shape \(119,\), but there are 120 rows"),
        (np.zeros((120, 2)), "offset has 2 columns, but the model has 1 score"),
        (np.zeros((120, 1, 1)), "offset has shape"),
        (np.append(np.zeros(119), np.nan), "offset contains NaN"),
        ([None] * 120, "offset contains NaN"),
        (np.append(np.zeros(119), -np.inf), "an exposure of 0"),
        (np.full(120, 1e200), "offset has values too large"),
        (["a"] * 120, "real numbers"),
        (np.full(120, 1j), "real numbers"),
        (scipy.sparse.csr_array(np.ones((120, 1))), "dense array"),
        (np.ma.masked_equal(np.arange(120.0), 3), "offset has masked entries"),
    ],
)
def test_a_bad_offset_is_refused(offset, message):
    X, y, _ = data("poisson")
    model = tw.LinearRegressor("poisson")
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, offset=offset)
    assert not hasattr(model, "coef_")
    with pytest.raises(ValueError, match=message):
        model.fit(X, y).predict(X, offset=offset)


def test_what_cannot_use_an_offset_says_so():
    X, y, offset = data("logistic")
    with pytest.raises(ValueError, match="SGD cannot use an offset"):
        tw.LinearClassifier(solver=tw.solvers.SGD()).fit(X, y, offset=offset)
    with pytest.raises(ValueError, match="only one class"):
        tw.LinearClassifier().fit(X, y, sample_weight=y, offset=offset)
    with pytest.raises(ValueError, match="offset is on the scale of the scores"):
        tw.LinearRegressor("poisson", fit_intercept=False).fit(X, y, offset=1e4 + offset)
    with pytest.raises(TypeError, match="offset"):
        tw.LogisticRegression().fit(X, y, offset=offset)


@pytest.mark.parametrize("kind", ["logistic", "hinge", "squared_hinge"])
def test_an_offset_that_explains_everything_leaves_nothing_to_fit(kind):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(400, 4)), 1e4 * rng.normal(size=400)
    model = estimator(kind).fit(X, X[:, 0] + offset > 0, offset=offset)
    assert model.certificate_.converged
    assert np.abs(model.coef_).max() < 0.1
