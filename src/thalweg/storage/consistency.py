"""Checks that a model's fields suit each other. Each field has already been checked on its own."""

import itertools
import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from thalweg import kernels
from thalweg.additive.axes import Knots, Levels
from thalweg.additive.kernel_term import KernelTerm
from thalweg.additive.terms import TextTerm
from thalweg.estimators.additive import AdditiveModel
from thalweg.estimators.additive_inputs import texts_are_last
from thalweg.estimators.kernel.base import KernelModel
from thalweg.estimators.linear_model import LinearModel
from thalweg.storage.values import Invalid
from thalweg.tables import LibsvmEncoder, SequenceEncoder, TableEncoder, VariableEncoder


def _require(condition: Any, field: str, other: str) -> None:
    if not condition:
        raise Invalid(f"{field} does not match {other}")


def _inputs(model: Any, features: int) -> None:
    _require(getattr(model, "n_features_in_", features) == features, "n_features_in_", "the coefficients")
    names = getattr(model, "feature_names_in_", range(features))
    _require(len(names) == features, "feature_names_in_", "the coefficients")


def _outputs(model: Any, outputs: int) -> None:
    """A classifier has an output for each class, or one for two classes, or one for each pair."""
    model._loss()  # it refuses a loss that it does not know
    if not is_classifier(model):
        _require(outputs > 0, "the intercept", "any target")
        return
    classes = len(model.classes_)
    by_pairs = classes == 2 or (isinstance(model, KernelModel) and model._one_vs_one())
    _require(
        outputs == (classes * (classes - 1) // 2 if by_pairs else classes), "classes_", "the coefficients"
    )


def linear(model: Any) -> None:
    outputs, features = (1, *np.shape(model.coef_))[-2:]
    _inputs(model, features)
    _outputs(model, outputs)
    _require(np.shape(model.intercept_) in [(), (outputs,)], "intercept_", "coef_")


def _support(model: Any) -> None:
    kernel, support, objects = model.kernel_, model.support_, model.support_vectors_
    if kernel.domain == "gram":
        _require((support < getattr(model, "n_features_in_", 0)).all(), "support_", "n_features_in_")
        return
    _require(objects.shape[:1] == support.shape, "support_vectors_", "support_")
    if kernel.domain == "vectors":
        values = objects.data if sparse.issparse(objects) else objects
        numeric = objects.ndim == 2 and objects.dtype.kind in "fiub" and np.isfinite(values).all()
        _require(numeric and hasattr(model, "n_features_in_"), "support_vectors_", "the kernel")
        _inputs(model, objects.shape[1])
    else:
        _require(all(isinstance(text, str | bytes) for text in objects), "support_vectors_", "the kernel")
    _settled(kernel)


def _settled(kernel: kernels.Kernel) -> None:
    """`fit` turns a rule for gamma, such as "scale", into a number."""
    for name, value in kernel.get_params().items():
        _require(not (name.endswith("gamma") and isinstance(value, str)), "gamma", "a fitted kernel")


def kernel_machine(model: Any) -> None:
    outputs = np.size(model.intercept_)
    _outputs(model, outputs)
    _support(model)
    rows = [outputs]
    if is_classifier(model):
        counts = model.n_support_
        _require(np.ndim(model.intercept_) == 1, "intercept_", "classes_")
        _require(len(counts) == len(model.classes_), "n_support_", "classes_")
        _require(counts.sum() == len(model.support_), "n_support_", "support_")
        if model._one_vs_one():
            rows.append(len(counts) - 1)  # LIBSVM's compact layout
    shapes = [(count, len(model.support_)) for count in rows]
    _require(model._dual_rows().shape in shapes, "dual_coef_", "support_ and intercept_")
    if hasattr(model, "coef_"):
        features = getattr(model, "n_features_in_", None)
        _require(model.coef_.shape == (outputs, features), "coef_", "intercept_ and n_features_in_")
    if hasattr(model, "monomial_coef_") or hasattr(model, "monomial_axes_"):
        _monomials(model, outputs)


def _monomials(model: Any, outputs: int) -> None:
    whole = hasattr(model, "monomial_coef_") and hasattr(model, "monomial_axes_")
    _require(whole and isinstance(model.kernel_, kernels.Polynomial), "monomial_coef_", "the kernel")
    (columns, variables), degree = model.monomial_axes_.shape, int(model.kernel_.degree)
    _require(columns == model.n_features_in_ + 1, "monomial_axes_", "n_features_in_")
    count = math.comb(variables + degree - 1, degree)
    _require(model.monomial_coef_.shape == (outputs, count), "monomial_coef_", "monomial_axes_")


def kernel_ridge(model: Any) -> None:
    _require(model.X_fit_.shape[:1] == model.dual_coef_.shape[:1], "X_fit_", "dual_coef_")
    kernel_machine(model)


def clusters(model: Any) -> None:
    _support(model)
    shape = len(model.squared_norms_), len(model.support_)
    _require(model.dual_coef_.shape == shape and all(shape), "dual_coef_", "support_ and squared_norms_")


def perceptron(model: Any) -> None:
    copies, outputs, features = model.coef_sums_.shape
    _inputs(model, features)
    _outputs(model, outputs)
    _require(
        copies in (1, 2) and model.intercept_sums_.shape == (copies, outputs), "coef_sums_", "intercept_sums_"
    )


def online(model: Any) -> None:
    _outputs(model, len(model.totals_))
    _inputs(model, model.n_features_in_)
    model._learner()  # it checks the shapes of the state
    _require(not np.isnan(model.totals_).any() and model.rows_seen_ >= 0, "totals_", "any stream")


def network(model: Any) -> None:
    sizes = [model.n_features_in_, *map(len, model.intercepts_)]
    shapes = [weights.shape for weights in model.coefs_]
    _require(shapes and shapes == list(itertools.pairwise(sizes)), "coefs_", "intercepts_")
    _inputs(model, sizes[0])
    _outputs(model, sizes[-1])
    model._settings()  # predictions read them


def additive(model: Any) -> None:
    outputs, variables = np.size(model.intercept_), model.variables_
    _outputs(model, outputs)
    _require(
        np.ndim(model.intercept_) == 1 if is_classifier(model) else outputs == 1, "intercept_", "the task"
    )
    _require(texts_are_last(variables), "variables_", "an order with the texts last")
    starts = list(itertools.accumulate((variable.width for variable in variables), initial=0))
    if model.encoder_ is None:
        _inputs(model, starts[-1])
    else:
        _gives_variables(model.encoder_, model)
        names = list(getattr(model, "feature_names_in_", ()))
        _require(names == list(model.encoder_.feature_names_in_), "feature_names_in_", "encoder_")
        _inputs(model, len(names))
    tables = []
    for term in model.terms_:
        is_kernel = isinstance(term, KernelTerm)
        _require((term.mean if is_kernel else term.values).shape[-1] == outputs, "terms_", "intercept_")
        tables += [table for group in term.coordinates for table in group] if is_kernel else [term]
    for term in tables:
        _require(max(term.variables) < len(variables), "terms_", "variables_")
        for place, axis in zip(term.variables, term.axes, strict=True):
            _require(_suits(axis, variables[place], term, starts[place]), "terms_", "variables_")


def _suits(axis: Any, variable: Any, term: Any, start: int) -> bool:
    """Whether this axis of the term could be that of a variable whose entries in a row begin at `start`."""
    if isinstance(term, TextTerm):
        return variable.kind == "text" and (term.start, axis) == (start, Levels(variable.width))
    if not isinstance(axis, Knots):
        return axis.size <= variable.n_levels
    within_labels = 0 <= axis.knots[0] <= axis.knots[-1] <= len(variable.labels) - 1
    return variable.kind not in ("levels", "text") and (within_labels or not variable.labels)


def _gives_variables(encoder: Any, model: Any) -> None:
    suits = isinstance(encoder, VariableEncoder) and hasattr(encoder, "columns_")
    _require(suits and encoder.variables() == list(model.variables_), "the encoder", "variables_")


def term(term: Any) -> None:
    shape, outputs = tuple(axis.size for axis in term.axes), term.values.shape[-1]
    _require(len(set(term.variables)) == len(term.variables) == len(shape), "variables", "axes")
    _require(term.values.shape[:-1] == term.shares.shape == shape, "values", "axes and shares")
    _require(term.errors is None or term.errors.shape == term.values.shape, "errors", "values")
    _require(term.slopes.shape[1] == outputs, "slopes", "values")


def text_term(text: Any) -> None:
    term(text)
    _require(text.values.shape == (len(text.weights), len(text.centre)), "values", "weights and centre")


def variable(variable: Any) -> None:
    _require(variable.kind == "text" or not variable.vocabulary, "vocabulary", "the kind")


def kernel_term(term: Any) -> None:
    widths = [{table.values.shape[-1] for table in group} for group in term.coordinates]
    _require(widths and all(len(own) == 1 for own in widths), "coordinates", "each other")
    _require(len(term.centres) and term.centres.shape[1] == sum(map(min, widths)), "centres", "coordinates")
    _require(term.coefficients.shape == (len(term.centres), len(term.mean)), "coefficients", "centres")


def knots(axis: Any) -> None:
    _require(len(axis.knots) and (axis.knots[1:] > axis.knots[:-1]).all(), "knots", "a rising order")


def pipeline(model: Any) -> None:
    named = all(len(step) == 2 and isinstance(step[0], str) for step in model.steps)
    _require(model.steps and named, "steps", "a list of names and estimators")
    parts = [part for _, part in model.steps if part not in (None, "passthrough")]
    _require(all(hasattr(part, "fit") for part in parts), "steps", "a list of names and estimators")
    for encoder, estimator in itertools.pairwise(parts):
        if hasattr(estimator, "n_features_in_") and hasattr(encoder, "n_features_out_"):
            _require(encoder.n_features_out_ == estimator.n_features_in_, "the encoder", "the estimator")


def table_model(model: Any) -> None:
    encoder, estimator = model.encoder, model.estimator
    complete = all(hasattr(estimator, name) for name in ("certificate_", "alpha_"))
    known = isinstance(estimator, LinearModel | KernelModel | AdditiveModel)
    _require(known and complete, "the estimator", "a whole fit")
    if isinstance(estimator, AdditiveModel):
        _gives_variables(encoder, estimator)
        _require(estimator.encoder_ is None, "the estimator", "the encoder's output")
    else:
        _require(not isinstance(encoder, VariableEncoder), "the encoder", "the estimator")
    if isinstance(encoder, SequenceEncoder):
        suits = isinstance(estimator, KernelModel) and estimator.kernel_.domain == "strings"
    else:
        width = (
            encoder.n_features
            if isinstance(encoder, LibsvmEncoder)
            else getattr(encoder, "n_features_out_", 0)
        )
        suits = width == getattr(estimator, "n_features_in_", None)
    _require(suits, "the encoder", "the estimator")

    classes = 0 if model.classes_ is None else len(model.classes_)
    _require(classes == len(getattr(estimator, "classes_", ())), "classes_", "the estimator")
    _require(
        classes or isinstance(estimator, AdditiveModel) or estimator._one_target(),
        "the estimator",
        "a single target",
    )
    features = (
        [curve.feature for curve in model.noise.curves if curve.feature is not None] if model.noise else []
    )
    _require(
        all(place < getattr(estimator, "n_features_in_", 0) for place in features), "noise", "the features"
    )
    if held_out := model.validation:
        scores = {"accuracy", "log_loss", "auc"} if classes else {"r2", "rmse", "mae"}
        _require(held_out.scores.keys() == held_out.baseline.keys() == scores, "validation", "the task")
        confusion = held_out.confusion
        _require(confusion is None or confusion.shape == (classes, classes), "confusion", "classes_")
        _require(all(place < classes for place in held_out.roc or ()), "roc", "classes_")
        _require(all(place < classes for place in held_out.thresholds or ()), "thresholds", "classes_")
        if (misses := held_out.misses) is not None:
            shape = len(held_out.miss_places or ()), 4 if classes else 2
            _require(misses.shape == shape, "misses", "miss_places")
            _require(not classes or np.isin(misses[:, :2], range(classes)).all(), "misses", "classes_")


def table_encoder(encoder: TableEncoder) -> None:
    _columns(encoder, [column.n_features for column in encoder.columns_])


def variable_encoder(encoder: VariableEncoder) -> None:
    _columns(encoder, [sum(one.width for one in column.variables()) for column in encoder.columns_])
    has_text = any(variable.kind == "text" for variable in encoder.variables())
    _require(encoder.sparse_output_ == has_text, "sparse_output_", "columns_")


def _columns(encoder: TableEncoder, widths: list[int]) -> None:
    _require(sum(widths) == encoder.n_features_out_, "n_features_out_", "columns_")
    _require(len({column.name for column in encoder.columns_}) == len(widths), "columns_", "distinct names")
    _require(len(encoder.feature_names_in_) == encoder.n_features_in_, "feature_names_in_", "n_features_in_")


def libsvm_encoder(encoder: LibsvmEncoder) -> None:
    indices = encoder.indices
    _require(len(indices) and (indices[1:] > indices[:-1]).all(), "indices", "a rising order")
    _require(len(encoder.spreads) == len(encoder.densities) == len(indices), "indices", "their statistics")


def number_column(column: Any) -> None:
    _require(len(column.distributions) == len(column.notation.units) > 0, "scales", "the notation's units")
    _require(
        all(distribution.quantiles for distribution in column.distributions if distribution.std),
        "quantiles",
        "the scale",
    )
    _require(len(column.features()) == column.n_features, "the features", "the width")


def symbol_column(column: Any) -> None:
    _require(len(set(column.levels)) == len(column.levels) == len(column.shares), "levels", "shares")


def text_column(column: Any) -> None:
    terms = column.vocabulary.split("\n")
    _require(len(set(terms)) == len(terms) == len(column.frequencies), "vocabulary", "frequencies")
    _require((column.frequencies <= column.rows).all(), "frequencies", "rows")


def limits(record: Any) -> None:
    _require(record.low <= record.high, "low", "high")


def noise(record: Any) -> None:
    shares, shape = record.shares, record.quantiles.shape
    _require(all(shape) and shape == (len(record.centres), len(shares)), "quantiles", "centres and shares")
    _require((np.diff(shares) >= 0).all() and shares[0] > 0 and shares[-1] < 1, "shares", "rising chances")


def noise_curve(curve: Any) -> None:
    _require(0 < len(curve.knots) == len(curve.values), "knots", "values")


def search(curve: Any) -> None:
    _require(curve.best < len(curve.alphas) == len(curve.errors), "alphas", "errors and best")
