"""The audit passes every right formula at any scale, and names the wrong one."""

import numpy as np
import pytest
from own_losses import Expectile, LeaningTube

import thalweg as tw
from thalweg import losses
from thalweg.losses.audit import audit

NOISE = np.random.default_rng(0).normal(size=(50, 1))


def altered(parent, **members):
    return type("Mine", (parent,), {**members, "__module__": __name__})


@pytest.mark.parametrize("scale", 10.0 ** np.array([-30, -9, -3, 0, 1, 2, 3, 5, 9, 14, 16, 20, 60]))
@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_right_formulas_pass_at_any_scale(scale, offset):
    sized = [losses.Huber(scale), losses.EpsilonInsensitive(scale), losses.SquaredEpsilonInsensitive(scale)]
    named = [kind() for kind in losses.REGRESSION.values()]
    for loss in *named, *sized, losses.Quantile(0.99), Expectile(), LeaningTube():
        y = offset + scale * NOISE
        assert audit(loss, np.maximum(y, 0) if isinstance(loss, losses.Poisson) else y) is None


@pytest.mark.parametrize("loss", [*(kind() for kind in losses.CLASSIFICATION.values()), losses.Hinge(1e6)])
def test_right_classification_formulas_pass(loss):
    assert audit(loss, np.sign(NOISE).astype(np.int8)) is None


@pytest.mark.parametrize(
    ("parent", "members", "complaint"),
    [
        (Expectile, {"slope": lambda _, y, z: z - y}, "slope is not the derivative"),
        (Expectile, {"conjugate": losses.Squared.conjugate}, "conjugate"),
        (Expectile, {"quadratic": True}, "quadratic is True"),
        (LeaningTube, {"conjugate": lambda _, y, slope: slope * y}, "conjugate"),
        (LeaningTube, {"slope_range": lambda _, y: (-2.001, 1.0)}, "slope_range must end"),
        (LeaningTube, {"slope_range": lambda _, y: (-1.0, 1.0)}, "outside slope_range"),
        (LeaningTube, {"prox": losses.Absolute.prox}, "prox is not the minimiser"),
        (LeaningTube, {"smooth": True}, "smooth = False"),
        (losses.Poisson, {"of_residual": True}, "of_residual is True"),
        (losses.Poisson, {"conjugate": lambda _, y, s: (y + s) * (np.log(y + s) - 1)}, "not NaN"),
        (losses.Huber, {"expand": lambda _, y, z: losses.Squared().expand(y, z)}, "expand differs"),
    ],
)
@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e5])
def test_wrong_formulas_are_named_at_any_scale(parent, members, complaint, scale):
    with pytest.raises(ValueError, match=f"Mine.*{complaint}"):
        tw.LinearRegressor(altered(parent, **members)()).fit(NOISE, scale * np.abs(NOISE[:, 0]))


def test_a_bad_target_is_not_blamed_on_the_formulas():
    with pytest.raises(ValueError, match="never negative"):
        tw.LinearRegressor(altered(losses.Poisson)()).fit(NOISE, NOISE[:, 0])
