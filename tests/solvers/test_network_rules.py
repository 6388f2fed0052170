"""The networks' step rules, replayed in a few lines of NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest

from thalweg.solvers.classical.steps import InverseSqrt
from thalweg.solvers.networks import adam
from thalweg.solvers.networks.plain import TextbookSGD


@pytest.mark.parametrize("parts", [1, 2, 3])
@pytest.mark.parametrize("compiled_from", [0, np.inf], ids=["compiled", "numpy"])
def test_adam_is_the_textbook_rule_with_a_warm_up_and_a_running_mean(compiled_from, parts, monkeypatch):
    monkeypatch.setattr(adam, "_WORTH_COMPILING", compiled_from)
    monkeypatch.setattr(adam, "_WORTH_A_THREAD", 16)
    random = np.random.default_rng(0)
    w, penalty, sizes = random.random((3, 50), np.float32)
    rule, mean, first, second = adam.Adam(w.copy(), penalty, sizes), w, 0.0, 0.0
    for t in range(1, 31):
        gradients = random.standard_normal((parts, 50), np.float32)
        slope = gradients.sum(axis=0, dtype=np.float64) + penalty * w
        first, second = 0.9 * first + 0.1 * slope, 0.99 * second + 0.01 * slope**2
        w = w - 0.08 * min(1, t / 20) * sizes * first / (1 - 0.9**t) / np.sqrt(second / (1 - 0.99**t))
        mean = mean + (w - mean) / (1 + t / 10)
        rule.step(gradients)
    np.testing.assert_allclose([rule.w, rule.result], [w, mean], atol=1e-5)


def test_plain_steps_follow_their_schedule():
    w, gradients = np.array([1.0, -2.0]), np.array([[0.5, 0.25], [1.0, 0.0]])
    rule = TextbookSGD(w.copy(), np.array([0.1, 0.0]), InverseSqrt(0.3))
    for t in 1, 2, 3:
        w = w - 0.3 / np.sqrt(t) * ([1.5, 0.25] + np.array([0.1, 0.0]) * w)
        rule.step(gradients)
    np.testing.assert_allclose(rule.result, w)


def test_plain_batches_are_drawn_in_proportion_to_weight():
    data, rule = (
        SimpleNamespace(weights=np.array([1.0, 9.0, 3.0, 4.0])),
        TextbookSGD(np.zeros(1), np.zeros(1), 0.1),
    )
    rows, shares = next(rule.batches(data, np.array([0, 2, 3]), 40_000, np.random.default_rng(0)))
    np.testing.assert_allclose(np.bincount(rows, shares), [0.125, 0, 0.375, 0.5], atol=0.01)
