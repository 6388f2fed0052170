"""Conjugate gradients against a direct solve."""

import numpy as np

from thalweg.linalg.conjugate_gradients import Recurrence, conjugate_gradients

random = np.random.default_rng(0)
ROOT = random.normal(size=(30, 6))
A, B = ROOT.T @ ROOT, random.normal(size=(6, 3)) * [1.0, 1e-9, 0.0]


def test_an_untruncated_solve_is_exact():
    x = conjugate_gradients(A.dot, lambda residual: residual / A.diagonal(), B[:, 0], forcing=0.0)
    np.testing.assert_allclose(x, np.linalg.solve(A, B[:, 0]), rtol=1e-9)


def test_each_column_is_solved_in_as_many_steps_as_it_has_rows():
    x, recurrence = np.zeros_like(B), Recurrence(B, lambda u, v: (u * v).sum(axis=0))
    for _ in B:
        search = recurrence.turn(recurrence.residual)
        x += recurrence.advance(A @ search) * search
    np.testing.assert_allclose(x, np.linalg.solve(A, B), rtol=1e-8)


def test_no_step_is_taken_along_negative_curvature():
    recurrence = Recurrence(B[:, 0])
    assert recurrence.advance(-A @ recurrence.turn(recurrence.residual)) is None
