"""Bad input, limits and dying workers, on the local scheduler and on a cluster of two processes."""

import _thread
import gc
import os
import signal
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import thalweg as tw
from thalweg.partitions import BadPartition, workers

random = np.random.default_rng(0)
X = random.normal(size=(1000, 4))
Y = X[:, 0] + random.normal(size=len(X)) > 0
LAZY = da.from_array(X, chunks=(200, 4))


@pytest.fixture
def client(cluster, local_scheduler):
    with dask.config.set(scheduler="distributed"):
        yield cluster


@pytest.fixture(params=["local_scheduler", "client"])
def either(request, local_scheduler):
    request.getfixturevalue(request.param)


def spoilt(change):
    return LAZY.map_blocks(lambda chunk, block_id: change(chunk) if block_id[0] == 3 else chunk, meta=X[:0])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda chunk: chunk * [1, 1, np.nan, 1], "Column 2 of X contains NaN"),
        (lambda chunk: chunk[:, :3], "3 features"),
        (lambda chunk: chunk[1:], "inconsistent numbers of samples"),
        (lambda chunk: np.load("no such file.npy"), "FileNotFoundError.*no such file"),
    ],
    ids=["NaN", "width", "height", "reader"],
)
@pytest.mark.usefixtures("either")
def test_a_bad_partition_is_named_and_nothing_is_fitted(change, cause):
    model = tw.LinearClassifier()
    with pytest.raises(BadPartition, match=f"partition 3 .*{cause}"):
        model.fit(spoilt(change), Y)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.usefixtures("either")
def test_the_time_limit_gives_a_valid_bound(rounds):
    rounds.hooks[4] = lambda: time.sleep(0.3)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        proof = tw.LinearClassifier("hinge", max_time=0.3).fit(LAZY, Y).certificate_
    assert 0 < proof.objective - tw.LinearClassifier("hinge").fit(X, Y).certificate_.objective <= proof.gap


def wait_until_empty(client, between=gc.collect):
    deadline = time.monotonic() + 20
    while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)):
        assert time.monotonic() < deadline
        between()


def test_a_fit_frees_the_workers_without_the_garbage_collector(client, monkeypatch):
    monkeypatch.setattr(workers, "_POLL_SECONDS", 0.005)
    wait_until_empty(client)
    gc.disable()
    try:
        tw.LinearClassifier().fit(LAZY, Y)
        wait_until_empty(client, lambda: time.sleep(0.02))
    finally:
        gc.enable()


def test_fits_that_are_tasks_leave_threads_for_their_rounds(client):
    labels = np.digitize(X[:, 0] + Y, [0, 1])
    model, lazy = tw.LinearClassifier("squared_hinge"), LAZY  # one-vs-rest, whose classes run side by side
    fits = [client.submit(lambda: clone(model).fit(lazy, labels).coef_, pure=False) for _ in range(2)]
    for fit in fits:
        np.testing.assert_allclose(fit.result(timeout=60), model.fit(X, labels).coef_, atol=1e-6)


@pytest.mark.parametrize("room", [0, 2**28], ids=["streamed", "held"])
@pytest.mark.parametrize("change", [lambda chunk: chunk + random.random(), random.permutation])
def test_rows_that_change_between_readings_are_refused(change, room, monkeypatch):
    monkeypatch.setattr(workers, "_LOCAL_BYTES", room)
    with pytest.raises(BadPartition, match=r"partition 3 .*changed while the fit"):
        tw.LinearClassifier().fit(spoilt(change), Y)


def test_columns_of_separate_shuffles_are_refused():
    frame = dd.from_dict({"x": X[:, 0], "y": Y, "key": np.arange(len(Y)) % 7}, 3)
    frame = frame.shuffle("key", shuffle_method="disk")
    for y in frame.y.values, frame.y.compute():
        with pytest.raises(ValueError, match="X and y do not come from the same shuffle"):
            tw.LinearClassifier().fit(frame[["x"]].values, y)


def test_ctrl_c_leaves_nothing_on_the_cluster(client, rounds, ctrl_c):
    rounds.hooks[3] = _thread.interrupt_main
    with pytest.raises(KeyboardInterrupt):
        tw.LinearClassifier().fit(LAZY, Y)
    rounds.clear()
    wait_until_empty(client)


def test_a_nystrom_model_on_the_cluster(client):
    found, expected = (tw.KernelClassifier("logistic", centers=20).fit(rows, Y) for rows in (LAZY, X))
    np.testing.assert_allclose(found.predict_proba(LAZY).compute(), expected.predict_proba(X), atol=1e-6)


def test_a_worker_that_is_killed_changes_no_bit(client, rounds):
    expected = tw.LinearClassifier("hinge").fit(LAZY, Y)
    late, pids = len(rounds) - 6, client.run(os.getpid)  # by then there are multipliers to replay

    def kill():
        held = client.has_what()
        os.kill(
            pids[max(held, key=lambda worker: len(held[worker]))], getattr(signal, "SIGKILL", signal.SIGTERM)
        )

    rounds.clear()
    rounds.hooks[late] = kill
    found = tw.LinearClassifier("hinge").fit(LAZY, Y)
    assert not rounds.hooks
    np.testing.assert_array_equal(found.coef_, expected.coef_)
    assert found.certificate_.gap == expected.certificate_.gap


@pytest.mark.parametrize(
    "model",
    [
        tw.SVC(),
        tw.KernelRidge(),
        tw.KernelClassifier(),
        tw.KernelClassifier(kernel=tw.kernels.Spectrum(2), centers=5),
        tw.KernelKMeans(2),
        tw.LinearClassifierCV(),
        tw.LinearClassifier(solver=tw.solvers.SGD()),
        tw.MLPClassifier(),
        tw.OnlineClassifier(),
        tw.Perceptron(),
        tw.KernelPerceptron(),
    ],
    ids=repr,
)
def test_what_needs_all_rows_says_so_without_reading_any(model):
    with pytest.raises(ValueError, match="needs all rows in memory"):
        model.fit(LAZY.map_blocks(lambda chunk: 1 / 0, meta=X[:0]), Y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((LAZY, Y[1:]), "inconsistent numbers of samples: 1000 and 999"),
        ((LAZY, None), "requires y"),
        ((LAZY, np.ones(1000)), "only one class"),
        ((LAZY, X[:, 0]), "Unknown label type"),
        ((LAZY, Y, np.zeros(1000)), "Every sample_weight is zero"),
        ((LAZY[:0], Y[:0]), "no rows"),
        ((LAZY[:, 0], Y), "two dimensions"),
        ((dd.from_dict({"size": [1, 2], "city": ["a", "b"]}, 1), [0, 1]), "column 'city' holds str"),
        ((dask.delayed(X), Y), "Dask array or data frame"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        tw.LinearClassifier().fit(*arguments)


def test_predictions_that_cannot_work_fail_at_once():
    with pytest.raises(NotFittedError):
        tw.LinearClassifier().predict(LAZY)
    with pytest.raises(ValueError, match="3 features"):
        tw.LinearClassifier().fit(X, Y).predict(LAZY[:, :3])
