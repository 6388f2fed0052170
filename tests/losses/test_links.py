"""A loss with a link needs nothing but its class."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit, xlogy
from sklearn.linear_model import GammaRegressor

import thalweg as tw
from thalweg.losses import IDENTITY_LINK, LOG_LINK, LOGIT_LINK, Link

rng = np.random.default_rng(0)
X, offset = rng.normal(size=(300, 3)), rng.normal(size=300)
signal = X @ [0.5, -0.3, 0.0]
amounts = rng.gamma(2.0, 500 * np.exp(signal + offset))
shares = rng.binomial(10, expit(signal + offset)) / 10


class Gamma(tw.losses.Loss):
    link = LOG_LINK

    def value(self, y, z):
        return y * np.exp(-z) + z

    def slope(self, y, z):
        return 1 - y * np.exp(-z)

    def curvature(self, y, z):
        return y * np.exp(-z)

    def slope_range(self, y):
        return -np.inf, 1.0

    def conjugate(self, y, slope):
        return xlogy(1 - slope, (1 - slope) / y) - (1 - slope)


class Binomial(tw.losses.Loss):
    link = LOGIT_LINK

    def value(self, y, z):
        return np.logaddexp(0, z) - y * z

    def slope(self, y, z):
        return expit(z) - y

    def curvature(self, y, z):
        return expit(z) * expit(-z)

    def slope_range(self, y):
        return -y, 1 - y

    def conjugate(self, y, slope):
        return xlogy(y + slope, y + slope) + xlogy(1 - y - slope, 1 - y - slope)


class Boosting(tw.losses.Exponential):
    def log_probability(self, y, z):
        return log_expit(2 * y * z)


@pytest.mark.parametrize(
    ("link", "score", "mean", "bounds"),
    [
        (IDENTITY_LINK, np.array, np.array, (-np.inf, np.inf)),
        (LOG_LINK, np.log, np.exp, (0, np.inf)),
        (LOGIT_LINK, logit, expit, (0, 1)),
    ],
)
def test_the_links(link, score, mean, bounds):
    means, scores = np.array([1e-200, 0.2, 0.5, 1 - 1e-9]), np.array([-600, -1, 0, 40.0])
    assert_allclose(link.score(means), score(means), rtol=1e-12, atol=1e-15)
    assert_allclose(link.mean(scores), mean(scores), rtol=1e-12)
    assert link.mean_range == bounds


def test_a_log_link_predicts_the_mean():
    model = tw.LinearRegressor(Gamma(), alpha=0.01).fit(X, amounts, offset=offset)
    peer = GammaRegressor(alpha=0.01, solver="newton-cholesky", tol=1e-12).fit(X, amounts / np.exp(offset))
    assert model.certificate_.converged
    assert_allclose(model.predict(X, offset), peer.predict(X) * np.exp(offset), rtol=1e-7)


def test_a_logit_link_predicts_shares():
    model = tw.LinearRegressor(Binomial(), alpha=0).fit(X, shares, offset=offset)

    def deviance(w):
        z = X @ w[:-1] + w[-1] + offset
        return -np.mean(shares * log_expit(z) + (1 - shares) * log_expit(-z))

    w = minimize(deviance, np.zeros(4), tol=1e-10).x
    assert model.certificate_.converged
    assert_allclose(model.predict(X, offset), expit(X @ w[:-1] + w[-1] + offset), atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_loss_with_log_probabilities_gives_a_classifier_probabilities(n_classes):
    labels = np.digitize(signal + offset, [-0.5, 0.5][: n_classes - 1])
    assert not hasattr(tw.LinearClassifier("exponential"), "predict_proba")
    model = tw.LinearClassifier(Boosting()).fit(X, labels)
    z = model.decision_function(X)
    chances = expit(2 * (np.column_stack([-z, z]) if n_classes == 2 else z))
    assert_allclose(model.predict_proba(X), chances / chances.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("link", "message"),
    [
        ("log", "link must be a Link"),
        (LOGIT_LINK, "no score for the mean of y"),
        (Link(score=np.log, mean=np.square), "must undo each other"),
    ],
)
def test_a_wrong_link_is_refused(link, message):
    with pytest.raises(ValueError, match=message):
        tw.LinearRegressor(type("Wrong", (Gamma,), {"link": link})()).fit(X, amounts)
