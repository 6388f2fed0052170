"""The races on real data. In LIBLINEAR's options, `-m` stands for all cores."""

import numpy as np

from benchmarks.entrants import Entrant
from benchmarks.problem import Problem
from benchmarks.race import Race, below_maximum, by_symbol, costs, runs_of

LOGISTIC = Problem("logistic")
LASSO_PATH = Problem("squared", l1=True, task="path")
UNPENALISED = costs(np.inf)
GROUP_PEERS = [Entrant("adelie"), Entrant("adelie", "parallel"), Entrant("skglm")]

RACES = [
    Race(
        "logistic-flights",
        "flights",
        LOGISTIC,
        target=10,
        peers=[
            Entrant("sklearn", "newton-cholesky", tol=1e-3),
            Entrant("glum", tol=1e-3),
            Entrant("liblinear", "-s 0 -B 1 -R -m"),
            Entrant("sklearnex", "lbfgs"),
            Entrant("cyanure"),
        ],
    ),
    Race(
        "logistic-adult",
        "adult-unscaled",
        LOGISTIC,
        target=4,
        peers=[
            Entrant("sklearn", "newton-cholesky", tol=1e-2),
            Entrant("glum"),
            Entrant("liblinear", "-s 0 -B 1 -R -m", tol=1e-6),
        ],
    ),
    Race(
        "logistic-fashion",
        "fashion-6",
        LOGISTIC,
        target=8,
        peers=[
            Entrant("sklearn", "newton-cholesky"),
            Entrant("cyanure", tol=1e-3),
            Entrant("glum"),
        ],
    ),
    Race(
        "softmax-fashion",
        "fashion",
        Problem("softmax"),
        accuracy=1e-4,
        target=6,
        peers=[
            Entrant("cyanure", tol=0.1),
            Entrant("sklearnex", "newton-cg"),
        ],
    ),
    Race(
        "ridge-flights",
        "flights-delay",
        Problem("squared"),
        target=4,
        peers=[
            Entrant("sklearn", "cholesky", tol=1e-2),
            Entrant("sklearnex", tol=1e-2),
            Entrant("glum"),
        ],
    ),
    Race(
        "logistic-imdb",
        "imdb",
        LOGISTIC,
        alphas=costs(10),
        target=2.5,
        peers=[
            Entrant("sklearn", "newton-cg"),
            Entrant("liblinear", "-s 7 -B 1", tol=0.1),
            Entrant("liblinear", "-s 0 -B 1 -R -m"),
            Entrant("snapml", "parallel", tol=1e-4),
            Entrant("cyanure"),
        ],
    ),
    Race(
        "hinge-imdb",
        "imdb",
        Problem("hinge"),
        accuracy=1e-4,
        peers=[
            Entrant("liblinear", "-s 3 -B 1"),
            Entrant("liblinear", "-s 3 -B 1 -m"),
            Entrant("snapml", tol=1e-5),
            Entrant("snapml", "parallel", tol=1e-5),
        ],
    ),
    Race(
        "hinge-flights",
        "flights",
        Problem("hinge"),
        accuracy=1e-4,
        target=7,
        peers=[
            Entrant("liblinear", "-s 3 -B 1", tol=0.1),
            Entrant("liblinear", "-s 3 -B 1 -m", tol=0.1),
            Entrant("rehline"),
        ],
    ),
    Race(
        "absolute-flights",
        "flights-delay",
        Problem("absolute"),
        accuracy=1e-4,
        target=30,
        peers=[
            Entrant("liblinear", "-s 13 -p 0 -B 1", tol=1e-2),
            Entrant("rehline"),
        ],
    ),
    Race(
        "lasso-imdb",
        "imdb-csc",
        Problem("squared", l1=True),
        alphas=below_maximum(100),
        peers=[
            Entrant("skglm", tol=1e-6),
            Entrant("celer"),
            Entrant("adelie", tol=1e-6),
            Entrant("sklearn"),
        ],
    ),
    Race(
        "l1-logistic-imdb",
        "imdb-csc",
        Problem("logistic", l1=True),
        alphas=below_maximum(100),
        peers=[
            Entrant("skglm", tol=1e-6),
            Entrant("liblinear", "-s 6 -B 1 -R"),
            Entrant("liblinear", "-s 6 -B 1 -R -m"),
            Entrant("celer"),
            Entrant("adelie", tol=1e-5),
        ],
    ),
    Race(
        "path-imdb",
        "imdb-csc",
        LASSO_PATH,
        alphas=below_maximum(*np.geomspace(1, 20, 100)),
        peers=[
            Entrant("celer"),
            Entrant("adelie"),
            Entrant("adelie", "parallel", tol=1e-6),
            Entrant("skglm"),
        ],
    ),
    Race(
        "path-fashion",
        "fashion-6-small",
        LASSO_PATH,
        alphas=below_maximum(*np.geomspace(1, 100, 100)),
        peers=[
            Entrant("sklearn", tol=1e-4),
            Entrant("adelie"),
            Entrant("celer"),
            Entrant("skglm"),
        ],
    ),
    Race(
        "cv-adult",
        "adult",
        Problem("logistic", task="cv"),
        alphas=costs(*np.geomspace(1e-4, 1e4, 10)),
        peers=[
            Entrant("sklearn", "newton-cholesky", tol=1e-2),
            Entrant("sklearn", "newton-cholesky parallel", tol=1e-2),
            Entrant("sklearn", "lbfgs parallel"),
        ],
    ),
    Race(
        "poisson-insurance",
        "insurance",
        Problem("poisson"),
        peers=[
            Entrant("sklearn", "newton-cholesky", tol=1e-3),
            Entrant("glum", tol=1e-3),
            Entrant("sklearn", "lbfgs"),
        ],
    ),
    Race(
        "median-housing",
        "housing",
        Problem("quantile"),
        alphas=UNPENALISED,
        accuracy=1e-4,
        peers=[
            Entrant("sklearn", "highs-ipm"),
            Entrant("statsmodels", tol=1e-3),
            Entrant("rehline", tol=1e-4),
            Entrant("liblinear", "-s 13 -p 0 -B 1"),
        ],
    ),
    Race(
        "nnls-fashion",
        "fashion-6-small",
        Problem("squared", non_negative=True),
        alphas=UNPENALISED,
        peers=[
            Entrant("scipy", tol=1),
            Entrant("sklearn", tol=1e-2),
            Entrant("glum", tol=1e-4),
        ],
    ),
    Race(
        "group-flights",
        "flights-delay",
        Problem("squared"),
        alphas=below_maximum(1000),
        groups=by_symbol,
        peers=GROUP_PEERS,
    ),
    Race(
        "group-logistic-flights",
        "flights",
        Problem("logistic"),
        alphas=below_maximum(1000),
        groups=by_symbol,
        peers=[*GROUP_PEERS, Entrant("skglm", "newton")],
    ),
    Race(
        "group-path-adult",
        "adult",
        Problem("logistic", task="path"),
        alphas=below_maximum(*np.geomspace(1, 1000, 50)),
        groups=by_symbol,
        peers=[*GROUP_PEERS, Entrant("skglm", "newton")],
    ),
    Race(
        "group-path-fashion",
        "fashion-6-small",
        Problem("squared", task="path"),
        alphas=below_maximum(*np.geomspace(1, 100, 50)),
        groups=runs_of(7),
        peers=GROUP_PEERS,
    ),
    Race(
        "group-logistic-fashion",
        "fashion-6-small",
        Problem("logistic"),
        alphas=below_maximum(100),
        groups=runs_of(7),
        peers=[*GROUP_PEERS, Entrant("skglm", "newton")],
    ),
    Race(
        "group-wide",
        "wide-regression",
        Problem("squared"),
        alphas=below_maximum(50),
        groups=runs_of(10),
        peers=GROUP_PEERS,
    ),
    Race(
        "group-path-wide",
        "wide",
        Problem("logistic", task="path"),
        alphas=below_maximum(*np.geomspace(1, 20, 50)),
        groups=runs_of(10),
        peers=[*GROUP_PEERS, Entrant("skglm", "newton")],
    ),
    Race(
        "group-imdb",
        "imdb-csc",
        Problem("squared"),
        alphas=below_maximum(100),
        groups=runs_of(5),
        peers=GROUP_PEERS,
    ),
    Race(
        "group-logistic-imdb",
        "imdb-csc",
        Problem("logistic"),
        alphas=below_maximum(100),
        groups=runs_of(5),
        peers=GROUP_PEERS[:2],
    ),
]
