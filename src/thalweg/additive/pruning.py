"""Cutting a design down to a size whose Hessian can be factored."""

from dataclasses import replace

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.additive.design import Design, TermDesign
from thalweg.matrices.binned import BinFeatures

_MOST_LOST = 0.25  # of the noise's variance, by the prior; other terms make up for much of that


def pruned(design: Design, most_features: int, curvature: float) -> Design:
    """Without its weakest features, if it has too many. It stays whole if they hold too much.

    `curvature` is the loss's on a typical row. Texts, monotone terms and the kernel term lose nothing.
    """
    strengths = {
        term: _strengths(term)
        for term in design.terms
        if type(term) is TermDesign and term.precision is None and term.bounds is None
    }
    ranked = np.sort(np.concatenate([*strengths.values(), [np.inf]]))
    excess = len(design.start()) - 1 - most_features
    if excess <= 0 or not curvature * ranked[:excess].sum() <= _MOST_LOST * design.dispersion:
        return design
    terms = [
        _with_features(term, strengths[term] > ranked[excess - 1]) if term in strengths else term
        for term in design.terms
    ]
    return replace(design, terms=terms)


def _strengths(term: TermDesign) -> Array:
    """Each feature's part in the scores' variance, by the prior. The strongest counts as infinite."""
    squared = term.features._replace(matrices=term.features.matrices**2)
    strengths = squared.transposed_times(term.shares.reshape(-1, 1))[:, 0]
    strengths[strengths.argmax()] = np.inf
    return strengths


def _with_features(term: TermDesign, chosen: Array) -> TermDesign:
    kept = term.features.kept.copy()
    kept[term.features.kept] = chosen
    used = kept.any(axis=0)
    features = BinFeatures(np.ascontiguousarray(term.features.matrices[:, :, used]), kept[:, used])
    return replace(term, features=features, start=term.start[chosen])
