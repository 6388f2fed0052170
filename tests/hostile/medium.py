"""Problems just large enough to reach each fast route, plain or with one twist that real data has."""

from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import reference
import scipy.sparse

import thalweg as tw

ROBUST = ("absolute", "epsilon_insensitive", "huber")  # losses whose slope is bounded
RARE_LEVELS, ROWS_PER_LEVEL = 6, 7


class Family(NamedTuple):
    route: str  # what a plain problem must take
    kind: str
    rows: int
    columns: int
    density: float = 1.0
    options: dict[str, Any] = {}  # noqa: RUF012
    factored: bool = False  # whether the route factors the Hessian of a smooth loss
    one_hot: bool = False  # then a few levels of each category hold most rows, and many levels hold few

    @property
    def twists(self):
        kernel, wide = self.options.get("kernel"), self.columns > self.rows
        smooth = self.kind in reference.SMOOTH and not self.options.get("l1_ratio")
        applies = {
            "plain": True,
            "wild": self.kind in reference.REGRESSION or self.kind == "poisson",
            "rare": not kernel,
            "seconds": not kernel,
            "milliseconds": not kernel,
            "copies": not kernel,
            "tiny": wide and smooth and self.rows < 1000,
            "unscaled": isinstance(kernel, tw.kernels.Polynomial),
        }
        return [twist for twist in applies if applies[twist]]


_FREE, _LASSO = {"alpha": 0.0}, {"alpha": 0.01, "l1_ratio": 1.0}
_GAUSSIAN = {"kernel": tw.kernels.Gaussian()}
_CUBIC, _QUINTIC = ({"kernel": tw.kernels.Polynomial(degree)} for degree in (3, 5))
FAMILIES = {
    "newton_logistic": Family("newton", "logistic", 30_000, 10, 1.0, _FREE, factored=True),
    "newton_poisson": Family("newton", "poisson", 100_000, 20, 0.05, _FREE, factored=True),
    "newton_huber": Family("newton", "huber", 20_000, 10, factored=True),
    "gram": Family("gram", "squared", 20_000, 20, factored=True),
    "least_squares": Family("least_squares", "squared", 20_000, 50, 0.1, _FREE, factored=True),
    "quasi_newton_logistic": Family("lbfgs", "logistic", 6000, 300),
    "quasi_newton_poisson": Family("lbfgs", "poisson", 6000, 300),
    "newton_cg_softmax": Family("newton_cg", "softmax", 20_000, 1500, 0.002, one_hot=True),
    "newton_cg_huber": Family("newton_cg", "huber", 15_000, 1500, 0.004),
    "unpenalised_logistic": Family("newton_cg", "logistic", 30_000, 5100, 0.0012, _FREE),
    "unpenalised_squared": Family("least_squares_cg", "squared", 55_000, 5100, 0.0006, _FREE),
    "dual_descent_logistic": Family("dual_coordinate_descent", "logistic", 1500, 3000, 0.005),
    "dual_descent_hinge": Family("dual_coordinate_descent", "hinge", 300, 1500, 0.01),
    "dual_descent_svr": Family("dual_coordinate_descent", "epsilon_insensitive", 300, 1500, 0.01),
    "dual_residuals_sparse": Family("dual_residuals", "squared", 600, 2000, 0.01),
    "dual_residuals_dense": Family("dual_cholesky", "squared", 200, 2000),
    "gram_wide": Family("gram", "squared", 50, 100),
    "row_space_ridge": Family("row_space_qr", "squared", 40, 200),
    "row_space_logistic": Family("row_space", "logistic", 100, 2000, factored=True),
    "working_set_lasso": Family("working_set", "squared", 100, 700, 1.0, _LASSO),
    "working_set_logistic": Family("working_set", "logistic", 100, 400, 1.0, _LASSO),
    "proximal_svc": Family("proximal_newton", "squared_hinge", 5000, 100, 0.05, {"l1_ratio": 1.0}),
    "coordinates_svc": Family("proximal_newton_cg", "squared_hinge", 6000, 1100, 0.005, {"l1_ratio": 1.0}),
    "sparse_softmax": Family("sparse_softmax", "softmax", 500, 120, 1.0, _LASSO),
    "from_sample_logistic": Family("from_sample", "logistic", 60_000, 5, factored=True),
    "from_sample_absolute": Family("from_sample", "absolute", 60_000, 5, 1.0, _FREE),
    "multipliers_svr": Family("newton", "epsilon_insensitive", 10_000, 10),
    "multipliers_hinge": Family("newton", "hinge", 10_000, 30, 0.2),
    "interior": Family("interior_point", "absolute", 400, 100),
    "smo_hinge": Family("smo", "hinge", 700, 2, 1.0, _GAUSSIAN),
    "smo_svr": Family("smo", "epsilon_insensitive", 700, 2, 1.0, _GAUSSIAN),
    "kernel_newton": Family("kernel_newton", "logistic", 700, 2, 1.0, _GAUSSIAN),
    "kernel_ridge": Family("kernel_ridge", "squared", 700, 2, 1.0, _GAUSSIAN),
    "nystrom_svr": Family("newton", "epsilon_insensitive", 4000, 5, 1.0, _GAUSSIAN | {"centers": 60}),
    "nystrom_logistic": Family("newton", "logistic", 10_000, 5, 1.0, _GAUSSIAN | {"centers": 100}),
    "cubic_hinge": Family("smo", "hinge", 700, 3, 1.0, _CUBIC),
    "cubic_ridge": Family("kernel_ridge", "squared", 500, 3, 1.0, _CUBIC),
    "quintic_svr": Family("smo", "epsilon_insensitive", 400, 3, 1.0, _QUINTIC),
}


class Problem(NamedTuple):
    kind: str
    ordinary: Any  # the columns that are not twins, dense or sparse
    twins: np.ndarray  # nearly equal columns, if any
    units: np.ndarray  # of each twin, in those of the first. Times the first, they are exact
    y: np.ndarray
    wild: np.ndarray  # which rows have a wild target
    options: dict[str, Any]

    @property
    def X(self):
        return side_by_side(self.ordinary, self.twins)

    def fit(self):
        return reference.estimator(self.kind, **self.options).fit(self.X, self.y)


def side_by_side(first, *others):
    """Sparse if the first block is."""
    if scipy.sparse.issparse(first):
        return scipy.sparse.hstack([first, *others], format="csr")
    return np.hstack([first, *others])


def _columns(family, random):
    shape = family.rows, family.columns
    if family.one_hot:
        categories = round(family.density * family.columns)
        levels = random.zipf(1.3, (family.rows, categories)) % (family.columns // categories)
        columns = (levels * categories + np.arange(categories)).ravel()
        return scipy.sparse.csr_array(
            (np.ones(levels.size), columns, np.arange(0, levels.size + 1, categories)), shape
        )
    if family.density == 1:
        return random.normal(size=shape)
    return scipy.sparse.random_array(
        shape, density=family.density, format="csr", rng=random, data_sampler=random.standard_normal
    )


def _twins(twist, rows, random):
    """The columns, their units, and the signal that they carry, most of it in their differences."""
    if twist in (
        "seconds",
        "milliseconds",
    ):  # calls over a year: the start in epoch seconds, the end in this unit
        start, length = random.integers(3e7, size=rows), random.exponential(size=rows)
        units, mean_length = (np.array([1, 1]), 3) if twist == "seconds" else (np.array([1, 1000]), 600)
        stamps = 1.7e9 + np.column_stack([start, start + length * mean_length])
        return stamps * units, units, start / 3e7 + 0.7 * length.clip(max=4) - 1.2
    if twist == "copies":  # of one measurement, equal to seven digits
        value, errors = random.normal(size=(rows, 1)), random.normal(size=(rows, 4))
        size = 10.0 ** random.choice([0, 4, 7])
        return size * (value + 1e-7 * errors), np.ones(4), 0.5 * (value[:, 0] + errors[:, 1] - errors[:, 0])
    return np.empty((rows, 0)), np.empty(0), 0.0


def _targets(kind, signal, random):
    if kind in reference.REGRESSION:
        return 2 * signal + 0.5 * random.normal(size=len(signal))
    if kind == "poisson":
        return random.poisson(np.exp(1 + 0.5 * signal)).astype(float)
    noisy, classes = 2 * signal + random.logistic(size=len(signal)), 5 if kind == "softmax" else 2
    return noisy.argsort().argsort() * classes // len(noisy)


def _with_rare_levels(kind, X, y, random):
    """A few rows in each, far from the usual target, but never so uniform that there is no minimiser."""
    levels = np.zeros((len(y), RARE_LEVELS))
    size = min(ROWS_PER_LEVEL, len(y) // RARE_LEVELS)
    for level, rows in enumerate(random.choice(len(y), (RARE_LEVELS, size), replace=False)):
        levels[rows, level] = 1
        if kind in reference.REGRESSION:
            y[rows] += random.normal(scale=10)
        else:
            y[rows] = level % 2 * (40 if kind == "poisson" else 1)
            y[rows[0]] = 1 - level % 2
    return side_by_side(X, levels), y


def make_problem(name, twist, seed):
    family, random = FAMILIES[name], np.random.default_rng([crc32(f"{name} {twist}".encode()), seed])
    kind, options, X = family.kind, dict(family.options), _columns(family, random)
    signal = X @ random.normal(size=family.columns)
    signal = np.sin(2 * signal / signal.std()) if "kernel" in options else signal / signal.std()
    twins, units, carried = _twins(twist, family.rows, random)
    signal += carried
    y, wild = _targets(kind, signal, random), np.zeros(family.rows, bool)
    if twist == "wild":  # a code for "missing", or a slip of the keyboard
        wild[random.integers(family.rows)] = True
        y[wild] = (
            10.0 ** random.integers(4, 7) - 1 if kind == "poisson" else 10.0 ** random.integers(7, 11) - 1
        )
    elif twist == "rare":
        X, y = _with_rare_levels(kind, X, y, random)
    elif twist == "tiny":
        options["alpha"] = 10 ** (random.uniform(-19, -16) if kind == "squared" else random.uniform(-9, -6))
    elif twist == "unscaled":  # like pulses and blood pressures: far from 0, which no gamma undoes
        X = 10 * (X + random.uniform(8, 20))
    if kind in ROBUST:  # the default would depend on the wild target, if only a little
        options.setdefault("alpha", 1 / family.rows)
    return Problem(kind, X, twins, units, y, wild, options)
