"""Thalweg, with its automatic choice of solver."""

from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

import thalweg
from benchmarks.entrants import fitted
from benchmarks.machine import Machine
from benchmarks.problem import FOLDS, Problem, Solution
from benchmarks.storage import Data


def fit(problem: Problem, data: Data, solver: str, tol: float) -> Solution:
    loss = "logistic" if problem.loss == "softmax" else problem.loss
    options = {"loss": loss, "l1_ratio": float(problem.l1), "tol": tol}
    if problem.groups:
        labels = np.repeat(np.arange(len(problem.groups)), problem.groups)
        options = {"loss": loss, "penalty": thalweg.penalties.GroupLasso(labels), "tol": tol}
    if problem.non_negative:
        options["constraint"] = thalweg.constraints.NonNegative()
    alphas = np.array(problem.alphas)
    if problem.task == "cv":
        model = thalweg.LinearClassifierCV(alphas=alphas, cv=StratifiedKFold(FOLDS), **options)
        return fitted(model, data)._replace(alpha=model.alpha_)
    estimator = thalweg.LinearClassifier if loss in ("logistic", "hinge") else thalweg.LinearRegressor
    if problem.task == "path":
        path = estimator(**options).path(*data, alphas=alphas)
        return Solution(path.sparse_coefs, path.intercepts)
    return fitted(estimator(alpha=problem.alpha, **options), data)


def machine(problem: Machine) -> Any:
    if problem.model == "Nystroem":
        return thalweg.KernelRegressor(centers=problem.parameters["n_components"])
    return getattr(thalweg, problem.model)(**problem.parameters)
