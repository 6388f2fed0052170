"""Every name that a model file can hold, with the class or attribute behind it and what it must hold.

The strings that name classes and fields here belong to the format, and never change with the code.

- To rename or move a class, change only the class in its entry.
- To rename a field, keep its key and add `.held_in("new_name")`.
- To add a field, mark it `.optional()` if its default suits older files. For any other change, such as a new
  meaning or layout, add a step to `migrations`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.pipeline import Pipeline

from thalweg import constraints, estimators, kernels, losses, penalties, solvers, tables
from thalweg.additive.axes import Knots, Levels
from thalweg.additive.kernel_term import KernelTerm
from thalweg.additive.terms import Term, TextTerm
from thalweg.estimators.additive import AdditiveClassifier, AdditiveRegressor
from thalweg.estimators.base import Model
from thalweg.estimators.drop_in.kernel_names import Pairwise
from thalweg.solvers.certificate import HISTORY
from thalweg.solvers.method import Method
from thalweg.storage import consistency
from thalweg.storage.values import (
    ANYTHING,
    BOOLEAN,
    COUNT,
    FINITE,
    LIMIT,
    MATRIX,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    POSITIVE_COUNT,
    REAL,
    SHARE,
    SPARSE,
    TEXT,
    VECTOR,
    Field,
    array,
    dict_of,
    instance,
    list_of,
    number,
    one_of,
    or_as_list,
)
from thalweg.tables import columns
from thalweg.tables.intervals import Noise, NoiseCurve
from thalweg.tables.model import Units
from thalweg.tables.quantities import Notation
from thalweg.tables.validation import Search, Validation

Fields = dict[str, Field]


@dataclass(frozen=True)
class Entry:
    """How one class is stored."""

    cls: type
    parameters: Fields = field(default_factory=dict)  # the constructor's arguments
    fitted: Fields = field(default_factory=dict)  # what `fit` learns; an unfitted model has none of it
    check: Callable[[Any], None] | None = None  # raises `Invalid` if the fields do not suit each other


def _options(names: str, **own: Field) -> Fields:
    """An estimator's parameters: those of `_OPTIONS` that are named, and its own. Each has a default."""
    chosen = {name: _OPTIONS[name] for name in names.split()} | own
    return {name: option.optional() for name, option in chosen.items()}


def _optional(**fields: Field) -> Fields:
    return _options("", **fields)


# Parameters that mean the same in every estimator. Those that only `fit` reads are left for it to judge.
_SWITCH = BOOLEAN | COUNT
_OPTIONS: Fields = {
    **dict.fromkeys(["average", "break_ties", "fit_intercept", "positive", "warm_start"], _SWITCH),
    **dict.fromkeys(["C", "cache_size", "coef0", "degree", "epsilon", "margin", "memory", "quantile"], REAL),
    **dict.fromkeys(["batch_size", "l1_ratio", "max_epochs", "max_time", "tol"], REAL | NONE),
    **dict.fromkeys(["centers", "n_threads"], POSITIVE_COUNT | NONE),
    **dict.fromkeys(["alphas", "cv", "random_state", "scoring", "verbose"], ANYTHING),
    # scikit-learn's, which have no effect
    **dict.fromkeys(["copy_X", "dual", "intercept_scaling", "max_iter", "precompute"], ANYTHING),
    **dict.fromkeys(["selection", "shrinking", "solver_options"], ANYTHING),
    "alpha": REAL | or_as_list(array() | VECTOR | MATRIX) | NONE,
    "class_weight": TEXT | instance(dict) | NONE,
    "constraint": instance(constraints.Constraint) | NONE,
    "gamma": REAL | TEXT | NONE,
    "kernel": instance(kernels.Kernel) | TEXT | NONE,
    "loss": instance(losses.Loss) | TEXT,
    "n_jobs": REAL | NONE,
    "penalty": instance(penalties.Penalty) | TEXT | NONE,
    "shuffle": _SWITCH | TEXT,
    "solver": instance(Method) | TEXT,
    "step": REAL | TEXT | instance(solvers.Inverse, solvers.InverseSqrt),
}
_GENERAL = "loss l1_ratio penalty constraint fit_intercept solver tol max_time n_threads verbose random_state"
_KERNEL = "loss kernel alpha fit_intercept centers tol memory max_time n_threads verbose random_state"
_LIBSVM = "C kernel degree gamma coef0 shrinking tol cache_size verbose max_iter"
_LIBLINEAR = "loss dual tol C fit_intercept intercept_scaling verbose random_state max_iter"
_LASSO = "alpha fit_intercept precompute copy_X max_iter tol warm_start positive random_state selection"
_PERCEPTRON = "margin average shuffle fit_intercept max_epochs random_state"
_ONLINE = _options("loss step constraint fit_intercept average shuffle random_state", epochs=COUNT | TEXT)
_NETWORK = _options(
    "loss alpha step batch_size tol max_epochs max_time n_threads verbose random_state",
    hidden_layer_sizes=COUNT | or_as_list(VECTOR),
    activation=one_of("relu", "tanh", "logistic", "identity"),
    validation_fraction=REAL | NONE,
)

# Fitted attributes. Those that a model with hand-set coefficients lacks are optional.
_NAMES, _INDICES = array(None, of="strings"), array(None, of="whole numbers")
_LABELS = array(None, of="two or more distinct labels")
_SCALAR = FINITE | array()
_OBJECTS = instance(np.ndarray) | SPARSE
_INPUT = _optional(n_features_in_=POSITIVE_COUNT, feature_names_in_=_NAMES)
_SIZED_INPUT = _INPUT | {"n_features_in_": POSITIVE_COUNT}
_CLASSES = {"classes_": or_as_list(_LABELS)}
_OUTCOME = _optional(
    certificate_=instance(solvers.Certificate),
    alpha_=NON_NEGATIVE | VECTOR,
    n_iter_=COUNT | or_as_list(_INDICES),
)
_LINEAR = dict(
    **_INPUT, **_OUTCOME, coef_=or_as_list(VECTOR | MATRIX) | SPARSE, intercept_=_SCALAR | or_as_list(VECTOR)
)
_PATH = _optional(
    cv_scores_=array(None, None, of="numbers"),
    alphas_=VECTOR,
    intercept_path_=VECTOR | MATRIX,
    used_=array(None, of="booleans"),
    used_coef_path_=MATRIX | array(None, None, None),
)
_SOLVER = _optional(solver_=TEXT)
_DUAL_GAP = _optional(dual_gap_=REAL | array(None, of="numbers"))
_EXPANSION = dict(**_INPUT, kernel_=instance(kernels.Kernel), dual_coef_=VECTOR | MATRIX | SPARSE)
_SUPPORT = {"support_": _INDICES, "support_vectors_": _OBJECTS}
_FLOAT = number("a finite float", lambda value: isinstance(value, float) and np.isfinite(value))
_INTERCEPTS = _FLOAT | array(of="finite floats") | array(None, of="finite floats")
_MACHINE = dict(
    **_EXPANSION,
    **_OUTCOME,
    intercept_=_INTERCEPTS,
    **_optional(coef_=MATRIX | SPARSE, monomial_coef_=MATRIX, monomial_axes_=MATRIX),
)
_KERNEL_CLASSIFIER = dict(**_MACHINE, **_SUPPORT, classes_=_LABELS, n_support_=_INDICES)
_LIBSVM_FIT = _optional(fit_status_=COUNT, shape_fit_=list_of(COUNT))
_MISTAKES = dict(mistakes_=COUNT, **_optional(n_iter_=COUNT, converged_=BOOLEAN))
_STREAM = dict(
    **_SIZED_INPUT,
    state_=MATRIX,
    totals_=array(None, None, of="numbers"),
    ranges_=array(2, None),
    window_=array(4, None),
    regret_bound_=REAL.optional(),
)
_LAYERS = dict(
    **_SIZED_INPUT,
    coefs_=list_of(MATRIX),
    intercepts_=list_of(VECTOR),
    **_optional(loss_curve_=array(None, of="numbers"), watched_curve_=array(None, of="numbers")),
    **_optional(n_held_out_=COUNT, n_iter_=COUNT, n_epochs_=NON_NEGATIVE, converged_=BOOLEAN),
)

_ESTIMATORS = {
    "LinearClassifier": Entry(
        estimators.LinearClassifier,
        _options(f"{_GENERAL} alpha warm_start class_weight"),
        _LINEAR | _CLASSES,
        consistency.linear,
    ),
    "LinearRegressor": Entry(
        estimators.LinearRegressor, _options(f"{_GENERAL} alpha warm_start"), _LINEAR, consistency.linear
    ),
    "LinearClassifierCV": Entry(
        estimators.LinearClassifierCV,
        _options(f"{_GENERAL} alphas cv scoring class_weight"),
        _LINEAR | _CLASSES | _PATH,
        consistency.linear,
    ),
    "LinearRegressorCV": Entry(
        estimators.LinearRegressorCV,
        _options(f"{_GENERAL} alphas cv scoring"),
        _LINEAR | _PATH,
        consistency.linear,
    ),
    "LogisticRegression": Entry(
        estimators.LogisticRegression,
        _options(
            "penalty alpha l1_ratio dual tol fit_intercept intercept_scaling class_weight random_state "
            "solver max_iter verbose warm_start n_jobs",
            C=REAL | TEXT,
        ),
        _LINEAR | _CLASSES | _SOLVER,
        consistency.linear,
    ),
    "LinearSVC": Entry(
        estimators.LinearSVC,
        _options(f"{_LIBLINEAR} penalty class_weight", multi_class=TEXT),
        _LINEAR | _CLASSES,
        consistency.linear,
    ),
    "LinearSVR": Entry(estimators.LinearSVR, _options(f"{_LIBLINEAR} epsilon"), _LINEAR, consistency.linear),
    "LinearRegression": Entry(
        estimators.LinearRegression,
        _options("fit_intercept copy_X tol n_jobs positive"),
        _LINEAR | _optional(singular_=array(None, of="numbers"), rank_=COUNT),
        consistency.linear,
    ),
    "Ridge": Entry(
        estimators.Ridge,
        _options("alpha fit_intercept copy_X max_iter tol solver positive random_state"),
        _LINEAR | _SOLVER,
        consistency.linear,
    ),
    "Lasso": Entry(estimators.Lasso, _options(_LASSO), _LINEAR | _DUAL_GAP, consistency.linear),
    "ElasticNet": Entry(
        estimators.ElasticNet, _options(f"{_LASSO} l1_ratio"), _LINEAR | _DUAL_GAP, consistency.linear
    ),
    "QuantileRegressor": Entry(
        estimators.QuantileRegressor,
        _options("quantile alpha fit_intercept solver solver_options"),
        _LINEAR,
        consistency.linear,
    ),
    "KernelClassifier": Entry(
        estimators.KernelClassifier,
        _options(f"{_KERNEL} class_weight"),
        _KERNEL_CLASSIFIER,
        consistency.kernel_machine,
    ),
    "KernelRegressor": Entry(
        estimators.KernelRegressor, _options(_KERNEL), _MACHINE | _SUPPORT, consistency.kernel_machine
    ),
    "SVC": Entry(
        estimators.SVC,
        _options(
            f"{_LIBSVM} class_weight break_ties random_state",
            probability=_SWITCH | one_of("deprecated"),
            decision_function_shape=one_of("ovr", "ovo"),
        ),
        _KERNEL_CLASSIFIER | _LIBSVM_FIT | _optional(class_weight_=VECTOR, temperature_=POSITIVE),
        consistency.kernel_machine,
    ),
    "SVR": Entry(
        estimators.SVR,
        _options(f"{_LIBSVM} epsilon"),
        _MACHINE | _SUPPORT | _LIBSVM_FIT | _optional(n_support_=_INDICES),
        consistency.kernel_machine,
    ),
    "KernelRidge": Entry(
        estimators.KernelRidge,
        _options("alpha kernel gamma degree coef0", kernel_params=instance(dict) | NONE),
        _MACHINE | {"dual_coef_": VECTOR | MATRIX, "X_fit_": _OBJECTS},
        consistency.kernel_ridge,
    ),
    "KernelKMeans": Entry(
        estimators.KernelKMeans,
        _options(
            "kernel max_iter centers memory n_threads random_state", n_clusters=COUNT, init=TEXT, n_init=COUNT
        ),
        dict(
            **_EXPANSION | {"dual_coef_": MATRIX},
            **_SUPPORT,
            **_optional(n_iter_=COUNT, inertia_=REAL),
            squared_norms_=VECTOR,
            labels_=_INDICES,
        ),
        consistency.clusters,
    ),
    "Perceptron": Entry(
        estimators.Perceptron,
        _options(_PERCEPTRON),
        dict(
            **_SIZED_INPUT | _CLASSES | _MISTAKES,
            coef_sums_=array(None, None, None),
            intercept_sums_=MATRIX,
            rows_seen_=COUNT,
        ),
        consistency.perceptron,
    ),
    "KernelPerceptron": Entry(
        estimators.KernelPerceptron,
        _options(f"{_PERCEPTRON} kernel memory n_threads"),
        _KERNEL_CLASSIFIER | _MISTAKES,
        consistency.kernel_machine,
    ),
    "OnlineClassifier": Entry(estimators.OnlineClassifier, _ONLINE, _STREAM | _CLASSES, consistency.online),
    "OnlineRegressor": Entry(estimators.OnlineRegressor, _ONLINE, _STREAM, consistency.online),
    "MLPClassifier": Entry(
        estimators.MLPClassifier, _NETWORK | _options("class_weight"), _LAYERS | _CLASSES, consistency.network
    ),
    "MLPRegressor": Entry(
        estimators.MLPRegressor, _NETWORK, _LAYERS | {"intercept_": _SCALAR | VECTOR}, consistency.network
    ),
    "Pipeline": Entry(Pipeline, {"steps": list_of(list_of(ANYTHING))}, check=consistency.pipeline),
    "Certificate": Entry(
        solvers.Certificate,
        {
            "objective": REAL,
            "gap": REAL,
            "relative_gap": REAL,
            "converged": BOOLEAN,
            "proven": BOOLEAN,
            "history": Field(
                "a list of steps", lambda steps: getattr(steps, "dtype", None) == HISTORY and steps.ndim == 1
            ),
            "restricted": BOOLEAN,
            "bound": REAL | NONE,
            "routes": list_of(TEXT).optional(),
        },
    ),
}

_VARIABLES = list_of(instance(columns.Variable))
_ADDITIVE_OPTIONS = _options(
    "loss tol max_time n_threads verbose",
    interactions=ANYTHING,
    monotone=ANYTHING,
    variables=_VARIABLES | NONE,
)
_ADDITIVE_FIT = dict(
    **_SIZED_INPUT,
    **_OUTCOME,
    encoder_=instance(tables.VariableEncoder) | NONE,
    variables_=_VARIABLES,
    terms_=list_of(instance(Term, KernelTerm)),
    intercept_=_INTERCEPTS,
)
_TERM = {
    "name": TEXT,
    "variables": list_of(COUNT),
    "axes": list_of(instance(Knots, Levels)),
    "values": MATRIX | array(None, None, None),
    "errors": array(None, None, of="non-negative numbers") | NONE,
    "shares": array(None, of="non-negative numbers") | array(None, None, of="non-negative numbers"),
    "slopes": array(2, None),
    "edf": NON_NEGATIVE,
}
_ADDITIVE = {
    "AdditiveClassifier": Entry(
        AdditiveClassifier,
        _ADDITIVE_OPTIONS | _options("class_weight"),
        _ADDITIVE_FIT | {"classes_": _LABELS},
        consistency.additive,
    ),
    "AdditiveRegressor": Entry(AdditiveRegressor, _ADDITIVE_OPTIONS, _ADDITIVE_FIT, consistency.additive),
    "additive.Term": Entry(Term, _TERM, check=consistency.term),
    "additive.TextTerm": Entry(
        TextTerm,
        _TERM | {"start": COUNT, "weights": VECTOR, "centre": VECTOR, "spread": NON_NEGATIVE},
        check=consistency.text_term,
    ),
    "additive.KernelTerm": Entry(
        KernelTerm,
        {
            "name": TEXT,
            "coordinates": list_of(list_of(instance(Term))),
            "centres": MATRIX,
            "coefficients": MATRIX,
            "mean": VECTOR,
            "importance": NON_NEGATIVE,
            "edf": NON_NEGATIVE,
        },
        check=consistency.kernel_term,
    ),
    "additive.Knots": Entry(
        Knots, {"knots": array(None, of="finite floats"), "missing": BOOLEAN}, check=consistency.knots
    ),
    "additive.Levels": Entry(Levels, {"size": POSITIVE_COUNT}),
    "additive.Variable": Entry(
        columns.Variable,
        {
            "name": TEXT,
            "column": TEXT,
            "kind": TEXT,
            "labels": list_of(TEXT),
            "log": BOOLEAN,
            "vocabulary": TEXT,
        },
        check=consistency.variable,
    ),
}

_OPERAND, _GAMMA = instance(kernels.Kernel), NON_NEGATIVE | TEXT
_BOUND = LIMIT | or_as_list(array(of="numbers") | array(None, of="numbers"))
_WEIGHTS = ANYTHING  # `fit` judges them
_PARTS = {
    "constraints.Constraint": Entry(constraints.Constraint),
    "constraints.Ball": Entry(constraints.Ball, _optional(radius=LIMIT)),
    "constraints.Box": Entry(constraints.Box, _optional(lower=_BOUND, upper=_BOUND)),
    "constraints.L1Ball": Entry(constraints.L1Ball, _optional(radius=LIMIT)),
    "constraints.NonNegative": Entry(constraints.NonNegative),
    "constraints.Simplex": Entry(constraints.Simplex),
    "penalties.Penalty": Entry(penalties.Penalty),
    "penalties.ElasticNet": Entry(penalties.ElasticNet, _optional(l1_ratio=SHARE, weights=_WEIGHTS)),
    "penalties.GroupLasso": Entry(penalties.GroupLasso, {"groups": ANYTHING, "l1_ratio": SHARE}),
    "penalties.L1": Entry(penalties.L1, _optional(weights=_WEIGHTS)),
    "penalties.L2": Entry(penalties.L2, _optional(weights=_WEIGHTS)),
    "penalties.Quadratic": Entry(penalties.Quadratic, {"P": ANYTHING}),
    "kernels.Linear": Entry(kernels.Linear),
    "kernels.Gaussian": Entry(kernels.Gaussian, _optional(gamma=_GAMMA)),
    "kernels.Laplacian": Entry(kernels.Laplacian, _optional(gamma=_GAMMA)),
    "kernels.Polynomial": Entry(
        kernels.Polynomial, _optional(degree=NON_NEGATIVE, gamma=_GAMMA, coef0=FINITE)
    ),
    "kernels.Sigmoid": Entry(kernels.Sigmoid, _optional(gamma=_GAMMA, coef0=FINITE)),
    "kernels.Precomputed": Entry(kernels.Precomputed),
    "kernels.Spectrum": Entry(kernels.Spectrum, _optional(k=POSITIVE_COUNT)),
    "kernels.Mismatch": Entry(kernels.Mismatch, _optional(k=POSITIVE_COUNT, m=COUNT, alphabet=ANYTHING)),
    "kernels.Gapped": Entry(kernels.Gapped, _optional(length=POSITIVE_COUNT, gaps=COUNT)),
    "kernels.Subsequence": Entry(kernels.Subsequence, _optional(k=POSITIVE_COUNT, decay=SHARE)),
    "kernels.Sum": Entry(kernels.Sum, {"first": _OPERAND, "second": _OPERAND}),
    "kernels.Product": Entry(kernels.Product, {"first": _OPERAND, "second": _OPERAND}),
    "kernels.Multiple": Entry(kernels.Multiple, {"kernel": _OPERAND, "factor": NON_NEGATIVE}),
    "kernels.Power": Entry(kernels.Power, {"kernel": _OPERAND, "exponent": NON_NEGATIVE}),
    "kernels.Normalized": Entry(kernels.Normalized, {"kernel": _OPERAND}),
    "Pairwise": Entry(
        Pairwise,
        {
            "metric": one_of("additive_chi2", "chi2", "poly", "polynomial"),
            "parameters": dict_of(one_of("gamma", "degree", "coef0"), FINITE | NONE),
        },
    ),
    "losses.Loss": Entry(losses.Loss),
    "losses.Absolute": Entry(losses.Absolute),
    "losses.Cosh": Entry(losses.Cosh),
    "losses.EpsilonInsensitive": Entry(losses.EpsilonInsensitive, _optional(epsilon=NON_NEGATIVE)),
    "losses.Exponential": Entry(losses.Exponential),
    "losses.Hinge": Entry(losses.Hinge, _optional(margin=NON_NEGATIVE)),
    "losses.Huber": Entry(losses.Huber, _optional(delta=LIMIT)),
    "losses.Logistic": Entry(losses.Logistic),
    "losses.Poisson": Entry(losses.Poisson),
    "losses.Quantile": Entry(losses.Quantile, _optional(tau=SHARE)),
    "losses.Quartic": Entry(losses.Quartic),
    "losses.Squared": Entry(losses.Squared),
    "losses.SquaredEpsilonInsensitive": Entry(
        losses.SquaredEpsilonInsensitive, _optional(epsilon=NON_NEGATIVE)
    ),
    "losses.SquaredHinge": Entry(losses.SquaredHinge),
    "losses.SquaredMargin": Entry(losses.SquaredMargin),
    "solvers.GradientDescent": Entry(
        solvers.GradientDescent, _options("step average", iterations=REAL | NONE)
    ),
    "solvers.SGD": Entry(solvers.SGD, _options("step batch_size average", iterations=REAL | NONE)),
    "solvers.Newton": Entry(solvers.Newton),
    "solvers.Inverse": Entry(solvers.Inverse, _optional(eta=POSITIVE)),
    "solvers.InverseSqrt": Entry(solvers.InverseSqrt, _optional(eta=POSITIVE)),
}

_FOLDS = _options("shuffle random_state", n_splits=POSITIVE_COUNT)
_REPEATS = _options("random_state", n_splits=POSITIVE_COUNT, n_repeats=POSITIVE_COUNT)
_DRAWS = _options("random_state", n_splits=POSITIVE_COUNT, test_size=REAL | NONE, train_size=REAL | NONE)
_SPLITTERS = {
    "splitters.KFold": Entry(model_selection.KFold, _FOLDS),
    "splitters.StratifiedKFold": Entry(model_selection.StratifiedKFold, _FOLDS),
    "splitters.GroupKFold": Entry(model_selection.GroupKFold, _FOLDS),
    "splitters.StratifiedGroupKFold": Entry(model_selection.StratifiedGroupKFold, _FOLDS),
    "splitters.RepeatedKFold": Entry(model_selection.RepeatedKFold, _REPEATS),
    "splitters.RepeatedStratifiedKFold": Entry(model_selection.RepeatedStratifiedKFold, _REPEATS),
    "splitters.ShuffleSplit": Entry(model_selection.ShuffleSplit, _DRAWS),
    "splitters.StratifiedShuffleSplit": Entry(model_selection.StratifiedShuffleSplit, _DRAWS),
    "splitters.GroupShuffleSplit": Entry(model_selection.GroupShuffleSplit, _DRAWS),
    "splitters.TimeSeriesSplit": Entry(
        model_selection.TimeSeriesSplit,
        _optional(n_splits=POSITIVE_COUNT, max_train_size=COUNT | NONE, test_size=COUNT | NONE, gap=COUNT),
    ),
    "splitters.LeaveOneOut": Entry(model_selection.LeaveOneOut),
    "splitters.LeavePOut": Entry(model_selection.LeavePOut, {"p": POSITIVE_COUNT}),
    "splitters.LeaveOneGroupOut": Entry(model_selection.LeaveOneGroupOut),
    "splitters.LeavePGroupsOut": Entry(model_selection.LeavePGroupsOut, {"n_groups": POSITIVE_COUNT}),
    "splitters.PredefinedSplit": Entry(model_selection.PredefinedSplit, {"test_fold": VECTOR}),
}

_NUMBER_COLUMN = {
    "name": TEXT,
    "notation": instance(Notation),
    "log": BOOLEAN,
    "scales": list_of(instance(columns.Distribution)).held_in("distributions"),
    "missing_share": SHARE,
    "zero_share": SHARE,
    "extrapolation": LIMIT | NONE,
    "gap_code": FINITE | NONE,
    "trusted": BOOLEAN,
    "reach": LIMIT.held_in("trend_margin"),
}
_SYMBOL_COLUMN = {
    "name": TEXT,
    "levels": list_of(TEXT | NONE),
    "shares": list_of(SHARE),
    "pooled_share": SHARE,
}
_LEFT_OUT = dict_of(TEXT, TEXT)
_SCORES = dict_of(one_of("accuracy", "log_loss", "auc", "r2", "rmse", "mae"), REAL | NONE)
_DECIMAL_MARK = one_of(".", ",")
_ENCODER_OPTIONS = _optional(
    log=ANYTHING,
    order=instance(dict) | NONE,
    extrapolation=REAL | NONE,
    min_rows=REAL,
    max_levels=REAL,
    max_terms=REAL,
    sparse_output=_SWITCH | one_of("auto"),
)
_ENCODER_FIT = {
    "columns_": list_of(instance(columns.Column)),
    "left_out_": _LEFT_OUT,
    "feature_names_in_": _NAMES,
    "n_features_in_": POSITIVE_COUNT,
    "n_features_out_": POSITIVE_COUNT,
    "sparse_output_": BOOLEAN,
}
_TABLES = {
    "TableModel": Entry(
        tables.TableModel,
        {
            "encoder": instance(tables.TableEncoder, tables.SequenceEncoder, tables.LibsvmEncoder),
            "estimator": instance(Model),
            "target": TEXT | NONE,
            "weight": TEXT | NONE,
            "classes_": _LABELS | NONE,
            "temperature": POSITIVE | NONE,
            "notation": instance(Notation) | NONE,
            "units": instance(Units),
            "rows": POSITIVE_COUNT | NONE,
            "source": TEXT | NONE,
            "style": instance(tables.Style) | NONE,
            "notes": list_of(TEXT),
            "alpha_source": one_of("cross-validation", "given", "default") | NONE,
            "search": instance(Search) | NONE,
            "validation": instance(Validation) | NONE,
            "noise": (instance(Noise) | NONE).optional(),
        },
        check=consistency.table_model,
    ),
    "TableEncoder": Entry(tables.TableEncoder, _ENCODER_OPTIONS, _ENCODER_FIT, consistency.table_encoder),
    "VariableEncoder": Entry(
        tables.VariableEncoder, _ENCODER_OPTIONS, _ENCODER_FIT, consistency.variable_encoder
    ),
    "SequenceEncoder": Entry(tables.SequenceEncoder, {"column": TEXT, "left_out_": _LEFT_OUT}),
    "LibsvmEncoder": Entry(
        tables.LibsvmEncoder,
        {"indices": _INDICES, "spreads": VECTOR, "densities": VECTOR},
        check=consistency.libsvm_encoder,
    ),
    "Style": Entry(
        tables.Style,
        {
            "format": TEXT,
            "columns": list_of(TEXT),
            "header": BOOLEAN,
            "separator": TEXT | NONE,
            "decimal": _DECIMAL_MARK | NONE,
            "target": TEXT | NONE,
        },
    ),
    "columns.Number": Entry(columns.Number, _NUMBER_COLUMN, check=consistency.number_column),
    "columns.Flag": Entry(columns.Flag, _NUMBER_COLUMN, check=consistency.number_column),
    "columns.Clock": Entry(columns.Clock, _NUMBER_COLUMN, check=consistency.number_column),
    "columns.Date": Entry(
        columns.Date,
        dict(
            **_NUMBER_COLUMN,
            day_first=BOOLEAN | NONE,
            cycles=dict_of(one_of("month", "weekday", "hour"), list_of(SHARE)),
        ),
        check=consistency.number_column,
    ),
    "columns.Symbol": Entry(columns.Symbol, _SYMBOL_COLUMN, check=consistency.symbol_column),
    "columns.Ordered": Entry(columns.Ordered, _SYMBOL_COLUMN, check=consistency.symbol_column),
    "columns.Text": Entry(
        columns.Text,
        {
            "name": TEXT,
            "vocabulary": TEXT,
            "frequencies": array(None, of="non-negative numbers"),
            "rows": POSITIVE_COUNT,
        },
        check=consistency.text_column,
    ),
    "columns.Scale": Entry(
        columns.Distribution,
        {
            "unit": TEXT,
            "share": SHARE,
            "mean": FINITE,
            "scale": NON_NEGATIVE.held_in("std"),
            "low": FINITE,
            "high": FINITE,
            "quantiles": list_of(FINITE),
            "wild": BOOLEAN,
        },
        check=consistency.limits,
    ),
    "columns.Notation": Entry(Notation, {"decimal": _DECIMAL_MARK, "units": list_of(TEXT), "note": TEXT}),
    "model.Units": Entry(
        Units,
        {
            "log": BOOLEAN,
            "weighted": BOOLEAN,
            "offset": FINITE,
            "scale": POSITIVE,
            "factor": POSITIVE,
            "low": LIMIT,
            "high": LIMIT,
        },
        check=consistency.limits,
    ),
    "model.Noise": Entry(
        Noise,
        {
            "curves": list_of(instance(NoiseCurve)),
            "log": BOOLEAN,
            "centres": VECTOR,
            "shares": VECTOR,
            "quantiles": MATRIX,
            "non_negative": BOOLEAN,
            "zeros": BOOLEAN,
            "whole": BOOLEAN,
        },
        check=consistency.noise,
    ),
    "model.NoiseCurve": Entry(
        NoiseCurve,
        {"feature": COUNT | NONE, "knots": VECTOR, "values": VECTOR, "missing": FINITE},
        check=consistency.noise_curve,
    ),
    "model.Search": Entry(
        Search,
        {
            "alphas": VECTOR,
            "errors": array(None, of="numbers"),
            "measure": TEXT,
            "best": COUNT,
            "rows": COUNT,
        },
        check=consistency.search,
    ),
    "model.Validation": Entry(
        Validation,
        {
            "rows": COUNT,
            "folds": COUNT,
            "scores": _SCORES,
            "baseline": _SCORES,
            "ordinary_r2": REAL | NONE,
            "confusion": array(None, None, of="non-negative numbers") | NONE,
            "roc": dict_of(COUNT, array(None, 2, of="numbers")) | NONE,
            "calibration": array(None, 3, of="numbers") | NONE,
            "residuals": array(None, 7, of="numbers") | NONE,
            "histogram": array(None, 3, of="numbers") | NONE,
            "thresholds": (dict_of(COUNT, array(None, 4)) | NONE).optional(),
            "misses": (array(None, None, of="numbers") | NONE).optional(),
            "miss_places": (list_of(TEXT) | NONE).optional(),
        },
    ),
}

SCHEMA: dict[str, Entry] = _ESTIMATORS | _ADDITIVE | _PARTS | _SPLITTERS | _TABLES
