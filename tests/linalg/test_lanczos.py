import numpy as np
import pytest

from thalweg.linalg.lanczos import Spectra


@pytest.mark.parametrize("rank", [0, 3, 40])
def test_shifted_solves_and_logarithms_match_the_dense_ones(rank):
    random = np.random.default_rng(0)
    root, b = random.normal(size=(40, rank)) / 6, random.normal(size=(40, 3)) * [1, 1e-9, 0]
    A = root @ root.T
    spectra = Spectra.of(lambda v: A @ v, b, steps=25)
    for shift in 1.0, 30.0:
        assert spectra.solve(shift) == pytest.approx(
            np.linalg.solve(A + shift * np.eye(40), b), rel=1e-6, abs=0
        )
    values, vectors = np.linalg.eigh(A)
    forms = (spectra.masses * np.log1p(spectra.values)).sum(axis=1)
    assert forms == pytest.approx(np.log1p(values) @ (vectors.T @ b) ** 2, rel=1e-6, abs=0)
