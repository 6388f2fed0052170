"""Scores of predictions. A score that the rows do not define is None."""

import numpy as np
from scipy.special import log_softmax
from sklearn.metrics import roc_auc_score

from thalweg.tables.columns.statistics import mean_and_scale
from thalweg.tables.validation import Scores


def classification_scores(y: np.ndarray, scores: np.ndarray, weights: np.ndarray | None) -> Scores:
    """`scores` are log-probabilities up to a constant a row. With 3+ classes, AUC is the one-vs-rest mean."""
    logs = log_softmax(scores, axis=1)
    present = np.unique(y)
    if len(present) < 2:
        areas = []
    elif scores.shape[1] == 2:
        areas = [roc_auc_score(y, scores[:, 1] - scores[:, 0], sample_weight=weights)]
    else:
        areas = [roc_auc_score(y == label, logs[:, label], sample_weight=weights) for label in present]
    return {
        "accuracy": float(np.average(scores.argmax(axis=1) == y, weights=weights)),
        "log_loss": log_loss(y, scores, weights),
        "auc": float(np.mean(areas)) if areas else None,
    }


def log_loss(y: np.ndarray, scores: np.ndarray, weights: np.ndarray | None) -> float:
    return float(-np.average(log_softmax(scores, axis=1)[np.arange(len(y)), y], weights=weights))


def regression_scores(y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None) -> Scores:
    errors = predictions - y
    rmse = np.hypot(*mean_and_scale(errors, weights))
    _, spread = mean_and_scale(y, weights)
    return {
        "r2": float(1 - (rmse / spread) ** 2) if spread else None,
        "rmse": float(rmse),
        "mae": float(np.average(np.abs(errors), weights=weights)),
    }
