"""The benchmark's own objective, its choice among attempts, and its handling of entrants that fail."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.linear_model import Lasso
from sklearn.svm import SVC

from benchmarks import optima, storage, table
from benchmarks.datasets import REAL, Sources
from benchmarks.entrants import Entrant
from benchmarks.generated import GENERATED
from benchmarks.judging import Attempt, Judge
from benchmarks.kernel_races import INTELEX, KERNEL_RACES, SKLEARN, KernelRace
from benchmarks.kernel_runner import KernelResult
from benchmarks.machine import Machine
from benchmarks.problem import Problem, Solution
from benchmarks.race import Race, below_maximum
from benchmarks.races import RACES
from benchmarks.runner import Runner
from benchmarks.storage import Data
from benchmarks.worker import EntrantFailed, Trial, Worker

rng = np.random.default_rng(0)
X, w, b = rng.normal(size=(40, 3)), np.array([0.5, -1.0, 0.0]), 0.3
signs, counts = rng.choice([-1.0, 1.0], 40), rng.poisson(2, 40).astype(float)
scores = X @ w + b


@pytest.mark.parametrize(
    ("loss", "y", "above_floor"),
    [
        ("logistic", signs, metrics.log_loss(signs, expit(scores))),
        ("hinge", signs, metrics.hinge_loss(signs, scores)),
        ("squared", counts, metrics.mean_squared_error(counts, scores) / 2),
        ("absolute", counts, metrics.mean_absolute_error(counts, scores)),
        ("quantile", counts, metrics.mean_pinball_loss(counts, scores, alpha=0.5)),
        ("poisson", counts, metrics.mean_poisson_deviance(counts, np.exp(scores)) / 2),
    ],
)
@pytest.mark.parametrize(("l1", "penalty"), [(False, 0.625), (True, 1.5)])
def test_objective_matches_scikit_learns_metrics(loss, y, above_floor, l1, penalty):
    problem = Problem(loss, (0.1,), l1=l1)
    value = problem.objectives(Data(X, y), Solution(w, b)) - problem.floor(y)
    assert value == pytest.approx([above_floor + 0.1 * penalty])


def test_softmax_objective():
    y, coefs, intercepts = np.arange(40) % 4, np.arange(12.0).reshape(4, 3) / 9, np.arange(4.0)
    expected = metrics.log_loss(y, softmax(X @ coefs.T + intercepts, axis=1))
    value = Problem("softmax", (0.0,)).objectives(Data(X, y), Solution(coefs, intercepts))
    assert value == pytest.approx([expected])


def test_infeasible_and_undefined_answers_never_arrive():
    problem, data = Problem("squared", (0.0,), non_negative=True), Data(X, counts)
    assert problem.objectives(data, Solution(w, b)) == [np.inf]
    assert problem.objectives(data, Solution(abs(w), np.nan)) == [np.inf]


def test_path_is_judged_at_its_worst_point_and_cross_validation_at_its_choice():
    path, data = Problem("squared", (1.0, 0.1), task="path"), Data(X, counts)
    values = path.objectives(data, Solution(sparse.csr_matrix([w, w]), [b, b]))
    chosen = replace(path, task="cv").objectives(data, Solution(w, b, alpha=0.1 + 1e-12))
    judge = Judge(values / [1.5, 1.1], floor=0, accuracy=1e-6)
    assert judge.error(Attempt(Entrant("path"), 1, values)) == pytest.approx(0.5)
    assert judge.error(Attempt(Entrant("cv"), 1, chosen)) == pytest.approx(0.1)


def test_maximum_alpha_is_where_the_first_coefficient_enters():
    above, below = below_maximum(0.999, 1.001)(Data(X, counts), Problem("squared", l1=True))
    assert not Lasso(above, tol=1e-12).fit(X, counts).coef_.any()
    assert Lasso(below, tol=1e-12).fit(X, counts).coef_.any()


@pytest.mark.parametrize(
    ("errors", "seconds_counted"),
    [
        pytest.param([1e-2, 1e-5, 1e-9], 2, id="fastest that arrives"),
        pytest.param([1e-2, 1.1e-4, 1e-9], 2, id="faster near miss"),
        pytest.param([1e-2, 1e-3, 1e-9], 3, id="clear miss"),
        pytest.param([1e-1, 1.3e-3, 1.2e-3], 2, id="none arrives"),
        pytest.param([np.inf], None, id="none finishes"),
    ],
)
def test_which_attempt_counts(errors, seconds_counted):
    attempts = [Attempt(Entrant("peer"), seconds, [1 + error]) for seconds, error in enumerate(errors, 1)]
    counted = Judge([1.0], floor=0, accuracy=1e-4).counted(
        [Attempt(Entrant("x"), failure="crash"), *attempts]
    )
    assert (counted and counted.seconds) == seconds_counted


def test_error_is_measured_from_the_floor_and_the_best_objective_seen():
    judge, first = Judge([12.0], floor=10, accuracy=1e-6), Attempt(Entrant("first"), 1, [12.0])
    assert judge.arrives(first)
    judge.learn(Attempt(Entrant("better"), 1, [11.0]))
    assert judge.error(first) == 1


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_matrix])
def test_cache_keeps_the_sparse_layout(tmp_path, layout):
    storage.write(tmp_path / "data.npz", Data(layout(X), signs))
    restored = storage.read(tmp_path / "data.npz").X
    assert type(restored) is layout
    assert np.array_equal(restored.toarray(), X)


def test_every_race_has_data_and_an_optimum_for_each_alpha():
    for race in RACES:
        assert race.data in REAL | GENERATED
        assert len(optima.recorded()[race.name]) == len(race.problem_on(Data(X, signs)).alphas)
    assert all(race.data in REAL for race in KERNEL_RACES)


def test_race_carries_on_past_a_missing_peer(tmp_path, capsys):
    race = Race("trial", "cancer", Problem("logistic"), [Entrant("sklearn", "newton-cholesky")])
    result = Runner(race, Sources(tmp_path, cache=tmp_path), []).run([Entrant("absent"), *race.peers])
    assert "absent, tol 1: ModuleNotFoundError" in capsys.readouterr().err
    assert result.judge.is_close(result.peer)
    assert table.row(result).startswith("| trial | 569 × 30 | 1e-6 | sklearn newton-cholesky, tol ")


def test_slow_entrant_is_stopped(tmp_path):
    file = Sources(tmp_path, cache=tmp_path).file("digits")
    with (
        Worker(sys.executable, "sklearn", file) as worker,
        pytest.raises(EntrantFailed, match="stopped after"),
    ):
        worker.fit(Problem("softmax", (1e-9,)), Entrant("sklearn", "saga", 0.0), time_limit=0.05)


def test_kernel_trial_is_scored_on_a_fifth_that_it_did_not_see(tmp_path):
    sources, machine = Sources(tmp_path, cache=tmp_path), Machine("SVC", {"C": 0.3}, rows=500)
    train, test = machine.split(sources.load("cancer"))
    assert (len(train.y), len(test.y), len(np.unique(np.vstack([train.X, test.X]), axis=0))) == (
        400,
        100,
        500,
    )
    with Worker(sys.executable, "sklearn", sources.file("cancer")) as worker:
        trial = worker.trial(machine, time_limit=60)
    model = SVC(C=0.3).fit(*train)
    assert (trial.score, trial.support) == (model.score(*test), len(model.support_))
    assert Machine("SVR").score(counts, scores) == pytest.approx(metrics.r2_score(counts, scores))


@pytest.mark.parametrize(
    ("model", "score", "passed"),
    [("SVC", 0.901, True), ("SVC", 0.903, False), ("Nystroem", 0.903, True), ("Nystroem", 0.897, False)],
)
def test_kernel_ratios_need_agreeing_scores_and_use_the_fastest_peer_at_each_task(model, score, passed):
    race = KernelRace("trial", "cancer", Machine(model), predict_target=3)
    peers = {SKLEARN: Trial(4, 9, 0.9, 1, 0), INTELEX: Trial(8, 6, 0.9, 1, 0)}
    result = KernelResult(race, (5, 2), Trial(2, 1, score, 1, 0), peers)
    fit, predict = table.kernel_rows(result).splitlines()
    assert result.passed == passed
    assert ("| sklearn | 4 | 2 | 2.0× |" in fit) == passed
    assert ("| sklearnex | 6 | 1 | 6.0× |" in predict) == passed
