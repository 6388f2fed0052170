"""Every loss's formulas against numerical twins. A new loss in `thalweg.losses` is picked up by itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import CLASSIFICATION, REGRESSION

from thalweg import losses
from thalweg._runtime.jit import specialised
from thalweg.losses.audit import audit

CLASSES = [*losses.CLASSIFICATION.values(), *losses.REGRESSION.values()]
DEFAULTS = [cls() for cls in CLASSES]
OTHERS = [cls(**dict.fromkeys(vars(cls()), 0.3)) for cls in CLASSES if vars(cls())]
LOSSES = DEFAULTS + OTHERS
every_loss = pytest.mark.parametrize("loss", LOSSES, ids=repr)


def samples(loss):
    rng = np.random.default_rng(0)
    labels = type(loss) in losses.CLASSIFICATION.values()
    return rng.choice([-1.0, 1.0] if labels else [0.0, 0.5, 1.0, 3.0], 200), rng.uniform(-3, 4, 200)


def brute_minimum(function, count):
    """Ternary search on `count` convex functions at once: the minimisers and the minima."""
    low, high = np.full(count, -60.0), np.full(count, 60.0)
    for _ in range(120):
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        falls = function(left) > function(right)
        low, high = np.where(falls, left, low), np.where(falls, high, right)
    return low, function(low)


@pytest.mark.parametrize("name", REGRESSION)
def test_regression_values_follow_the_documented_formulas(name):
    loss = losses.REGRESSION[name]()
    y, z = samples(loss)
    assert_allclose(loss.value(y, z), REGRESSION[name][0](z - y), rtol=1e-13)


@pytest.mark.parametrize("name", CLASSIFICATION)
def test_classification_values_follow_the_documented_formulas(name):
    loss = losses.CLASSIFICATION[name.removesuffix("_margin")]()
    y, z = samples(loss)
    assert_allclose(loss.value(y, z), CLASSIFICATION[name][0](y * z), rtol=1e-13)


@every_loss
def test_derivatives_match_finite_differences(loss):
    (y, z), step = samples(loss), 1e-6
    for function, derivative in (loss.value, loss.slope), (loss.slope, loss.curvature):
        numerical = (function(y, z + step) - function(y, z - step)) / (2 * step)
        assert_allclose(derivative(y, z), numerical, rtol=1e-7, atol=1e-7)
    assert_allclose(loss.expand(y, z), [loss.value(y, z), loss.slope(y, z), loss.curvature(y, z)], rtol=1e-14)


@every_loss
def test_conjugate_matches_brute_force(loss):
    y, z = samples(loss)
    share = np.resize([0.0, 0.2, 0.7, 1.0], len(y))  # reaches the inside and the ends of a kink's slopes
    slopes = share * loss.slope(y, z)
    _, lowest = brute_minimum(lambda u: loss.value(y, u) - slopes * u, len(y))
    assert_allclose(loss.conjugate(y, slopes), -lowest, rtol=1e-10, atol=1e-10)


@every_loss
def test_slope_range_ends_where_the_slopes_do(loss):
    y, _ = samples(loss)
    for end, z in zip(loss.slope_range(y), (-500.0, 500.0), strict=True):
        far = loss.slope(y, np.full_like(y, z))
        assert_allclose(np.where(np.abs(far) > 100, np.copysign(np.inf, far), far), end, atol=1e-12)


@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss.has_prox or not loss.smooth], ids=repr)
@pytest.mark.parametrize("step", [0.01, 0.7, 30.0])
def test_prox_matches_brute_force(loss, step):
    y, z = samples(loss)
    nearest, _ = brute_minimum(lambda u: step * loss.value(y, u) + (u - z) ** 2 / 2, len(y))
    assert_allclose(loss.prox(y, z, step), nearest, atol=1e-6)


@every_loss
def test_declared_properties_hold(loss):
    y, z = samples(loss)
    assert loss.quadratic == (loss.smooth and np.ptp(loss.curvature(y, z)) == 0)
    grid = np.linspace(-3, 4, 70001)
    assert loss.smooth == (np.diff(loss.slope(1.0, grid)).max() < 0.1)
    if loss.of_residual:
        assert_allclose(loss.value(y + 5, z + 5), loss.value(y, z), atol=1e-11)
    with np.errstate(all="ignore"):
        audit(loss, y[:, None])


def test_logistic_keeps_its_digits_at_extreme_margins():
    margins = np.array([-1e300, -800.0, -40.0, -1e-9, 20.0, 40.0, 700.0, 1e300])
    assert_allclose(losses.Logistic().value(1.0, margins), np.logaddexp(0, -margins), rtol=1e-14)
    assert_allclose(losses.Logistic().slope(1.0, margins), -np.exp(-np.logaddexp(0, margins)), rtol=1e-13)


slope = curvature = prox = None  # bound by `specialised`


def _scalars(loss, y, z):
    nearest = z
    if prox is not None:
        nearest = prox(loss, y, z, 0.7)
    return slope(loss, y, z), curvature(loss, y, z), nearest


@every_loss
def test_compiled_scalars_equal_arrays(loss):
    y, z = samples(loss)
    compiled = specialised(_scalars, loss, ["slope", "curvature"] + ["prox"] * loss.has_prox)
    expected = [loss.slope(y, z), loss.curvature(y, z), loss.prox(y, z, 0.7) if loss.has_prox else z]
    assert_allclose(np.transpose(list(map(compiled, y, z))), expected, rtol=1e-13, atol=1e-15)


def test_losses_are_equal_only_in_class_and_parameters():
    assert [a == b for a in LOSSES for b in LOSSES] == [a is b for a in LOSSES for b in LOSSES]
    assert losses.Huber(2.0) == losses.Huber().set_params(delta=2.0)
    with pytest.raises(ValueError, match="no parameter 'tau'"):
        losses.Huber().set_params(tau=0.1)
