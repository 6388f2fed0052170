"""One small model of each kind that can be saved. Run this file to write those that are missing."""

import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse
from sklearn.pipeline import make_pipeline

import thalweg as tw
from thalweg.tables import read_table

FOLDER = Path(__file__).parent / "storage" / "models"
ANSWERS = FOLDER / "answers.json"

X = np.cos(np.arange(72.0) ** 2).reshape(24, 3)
NUMBERS = X @ [1.0, -2.0, 0.5] + np.sin(np.arange(24.0))
LABELS = np.array(["low", "mid", "high"])[np.argsort(np.argsort(NUMBERS)) // 8]
WORDS = ["".join("ACGT"[int(7 * abs(x)) % 4] for x in np.sin(np.arange(9) * (k + 1))) for k in range(24)]
SPARSE = scipy.sparse.csr_array(X * (X > -0.5))
TABLE = pl.DataFrame(
    {
        "size": np.exp(X[:, 0]),
        "weight": [None if row == 3 else f"{5 + x:.2f} kg" for row, x in enumerate(X[:, 1])],
        "colour": ["red", "green", "blue"] * 8,
        "grade": ["S", "M", "L", "M"] * 6,
        "sold": [f"{day + 5}/{day % 12 + 1}/202{day % 4}" for day in range(24)],
        "hour": [f"{hour}:{2 * hour:02}" for hour in range(24)],
        "new": X[:, 2] > 0,
        "remark": [
            f"a {label} price for the {row}th one, with {row % 5} owners" for row, label in enumerate(LABELS)
        ],
    }
)
LIBSVM = "".join(f"{int(y > 0)} 1:{a:.3f} 3:{b:.3f}\n" for y, (a, b, _) in zip(NUMBERS, X, strict=True))
k, c, s = tw.kernels, tw.constraints, tw.solvers

# name: (an unfitted model, or options for `fit_table`; the input; the target)
p, GROUPS = tw.penalties, np.arange(X.shape[1]) // 2
KINDS = {
    "linear-classifier": (
        tw.LinearClassifier(tw.losses.Hinge(0.5), constraint=c.Box(-1, [1, 2, 3])),
        X,
        LABELS,
    ),
    "linear-regressor": (tw.LinearRegressor(tw.losses.Huber(2), 0.1, 0.5, c.Ball(2)), SPARSE, NUMBERS),
    "group-lasso": (tw.LinearClassifier(penalty=p.GroupLasso(GROUPS, 0.2), alpha=0.01), X, LABELS),
    "quadratic": (tw.LinearRegressor(penalty=p.Quadratic(scipy.sparse.eye_array(X.shape[1]))), X, NUMBERS),
    "weighted-l1": (tw.LinearRegressorCV(penalty=p.L1(GROUPS), alphas=3, cv=2), X, NUMBERS),
    "gradient-descent": (tw.LinearRegressor(solver=s.GradientDescent(s.InverseSqrt(0.1), 5)), X, NUMBERS),
    "sgd": (tw.LinearClassifier(solver=s.SGD(0.1, iterations=20)), X, LABELS),
    "classifier-cv": (tw.LinearClassifierCV(alphas=3, cv=2), X, LABELS),
    "regressor-cv": (tw.LinearRegressorCV(alphas=3, cv=2), X, NUMBERS),
    "kernel-classifier": (tw.KernelClassifier(kernel=k.Laplacian() + 2 * k.Polynomial(2)), X, LABELS),
    "kernel-regressor": (tw.KernelRegressor("absolute", k.Gaussian() * k.Linear() ** 2), SPARSE, NUMBERS),
    "centres": (tw.KernelClassifier("logistic", centers=6), X, LABELS),
    "precomputed": (tw.KernelRegressor(kernel="precomputed"), X @ X.T, NUMBERS),
    "spectrum": (tw.KernelClassifier(kernel=k.Spectrum(2).normalized()), WORDS, LABELS),
    "mismatch": (tw.KernelRegressor(kernel=k.Mismatch(3, 1)), WORDS, NUMBERS),
    "gapped": (tw.KernelRegressor(kernel=k.Gapped(4, 1)), WORDS, NUMBERS),
    "subsequence": (tw.KernelRegressor(kernel=k.Subsequence(2, 0.5)), WORDS, NUMBERS),
    "k-means": (tw.KernelKMeans(3), X, None),
    "perceptron": (tw.Perceptron(average=True), X, X[:, 0] > 0),
    "kernel-perceptron": (tw.KernelPerceptron(k.Gaussian(5)), X, LABELS),
    "online-classifier": (tw.OnlineClassifier(), SPARSE, LABELS),
    "online-regressor": (tw.OnlineRegressor(), X, NUMBERS),
    "mlp-classifier": (tw.MLPClassifier((4,), max_epochs=3), X, LABELS),
    "mlp-regressor": (tw.MLPRegressor((3, 2), max_epochs=3), X, NUMBERS),
    "logistic-regression": (tw.LogisticRegression(), X, LABELS),
    "linear-svc": (tw.LinearSVC(), X, LABELS),
    "linear-svr": (tw.LinearSVR(), X, NUMBERS),
    "linear-regression": (tw.LinearRegression(), X, NUMBERS),
    "ridge": (tw.Ridge(), X, NUMBERS),
    "lasso": (tw.Lasso(0.1), X, NUMBERS),
    "elastic-net": (tw.ElasticNet(0.1), X, NUMBERS),
    "quantile-regressor": (tw.QuantileRegressor(alpha=0.01), X, NUMBERS),
    "svc": (tw.SVC(probability=True), SPARSE, LABELS),
    "svr": (tw.SVR(), X, NUMBERS),
    "kernel-ridge": (tw.KernelRidge(kernel="rbf"), X, NUMBERS),
    "kernel-ridge-chi2": (tw.KernelRidge(kernel="chi2"), X**2, NUMBERS),
    "additive-classifier": (tw.AdditiveClassifier(interactions=[("size", "colour")]), TABLE, LABELS),
    "additive-regressor": (tw.AdditiveRegressor(interactions=[(0, 1)], monotone={0: 1}), X, NUMBERS),
    "additive-kernel": (tw.AdditiveRegressor(interactions="all"), X, X.prod(axis=1)),
    "pipeline": (make_pipeline(tw.TableEncoder(), tw.LinearClassifier()), TABLE, LABELS),
    "table-regression": ({"log": ["size", "y"], "order": {"grade": ["S", "M", "L"]}}, TABLE, np.exp(NUMBERS)),
    "table-additive": ({"order": {"grade": ["S", "M", "L"]}}, TABLE, NUMBERS),
    "table-kernel": ({"kernel": "gaussian"}, TABLE, LABELS),
    "table-sequences": ({"kernel": "spectrum"}, pl.DataFrame({"dna": WORDS}), LABELS),
    "table-libsvm": ({}, LIBSVM, None),
    "table-intervals": ({"linear": True}, pl.DataFrame({"x": X.ravel()}), X.ravel() + np.sin(np.arange(72))),
}


def _from_libsvm_file(read):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "rows.svm").write_text(LIBSVM)
        return read(path)


def fitted(kind):
    model, inputs, y = KINDS[kind]
    if not isinstance(model, dict):
        return model.fit(inputs, y)
    if inputs is LIBSVM:
        return _from_libsvm_file(tw.fit_table)
    return tw.fit_table(inputs.with_columns(y=y), "y", **model)


def answers(model, kind):
    """Whatever the model says of its first rows. One that learns online first takes them once more."""
    _, inputs, y = KINDS[kind]
    if hasattr(model, "partial_fit"):
        model.partial_fit(inputs, y)
    inputs = _from_libsvm_file(read_table).frame if inputs is LIBSVM else inputs
    methods = ["predict", "decision_function", "predict_proba"]
    if getattr(model, "classes_", None) is None:
        methods = ["predict", "predict_interval"] if kind == "table-intervals" else ["predict"]
    present = [name for name in methods if hasattr(model, name)]
    return {name: np.asarray(getattr(model, name)(inputs[:4])).tolist() for name in present}


if __name__ == "__main__":
    known = json.loads(ANSWERS.read_text()) if ANSWERS.exists() else {}
    for name in [name for name in KINDS if name not in known]:
        tw.save(new := fitted(name), FOLDER / f"{name}.thalweg")
        known[name] = answers(new, name)
    ANSWERS.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(known[name])}' for name in known) + "\n}\n")
