"""Limits on threads and memory that are set from outside."""

import os
import threading
import time

import dask.array
import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_info, threadpool_limits

import thalweg as tw
from thalweg._runtime import limits, threads
from thalweg.workflow.memory import memory_limit

several_cores = pytest.mark.skipif(threads.default_threads() < 2, reason="needs two cores")
X = np.random.default_rng(0).normal(size=(60_000, 20))
y = (X[:, 0] + X[::-1, 1] > 0).astype(int)


@pytest.fixture(autouse=True)
def _read_limits_anew():
    limits._cores_at_start.cache_clear()
    yield
    limits._cores_at_start.cache_clear()


@pytest.fixture
def uses_helpers(monkeypatch):
    """Whether fitting and predicting hand any of their blocks to other threads."""
    handed, start = [], threads._started
    monkeypatch.setattr(threads, "_started", lambda work, *rest: handed.append(rest) or start(work, *rest))

    def check(model, rows=None):
        handed.clear()
        model.fit(X[:rows], y[:rows]).predict(X)
        return any(getattr(part, "__name__", "") == "drain" for rest in handed for part in rest)

    return check


@several_cores
@pytest.mark.parametrize("user_api", [None, "blas", "openmp"])
@pytest.mark.parametrize(
    ("model", "rows"), [(tw.LinearClassifier(), None), (tw.Ridge(), None), (tw.SVC(), 200)], ids=str
)
def test_threadpool_limits_bind_estimators(uses_helpers, model, rows, user_api):
    with threadpool_limits(1, user_api):
        assert not uses_helpers(model, rows)
    assert uses_helpers(model, rows)


@several_cores
@pytest.mark.parametrize("estimator", [tw.LogisticRegression, tw.LinearRegression])
def test_n_jobs_limits_the_drop_ins(uses_helpers, estimator):
    assert [uses_helpers(estimator(n_jobs=n_jobs)) for n_jobs in (1, 2, -1)] == [False, True, True]
    with threadpool_limits(1):
        assert not uses_helpers(estimator(n_jobs=-1))


def test_n_threads_overrides_the_limits(uses_helpers):
    with threadpool_limits(1):
        assert uses_helpers(tw.LinearClassifier(n_threads=2))


@several_cores
def test_a_fit_on_another_thread_is_not_taken_for_a_limit():
    found = []
    with threads.using(1):
        other = threading.Thread(target=lambda: found.append(threads.default_threads()))
        other.start()
        other.join()
    assert found == [threads.default_threads()]


def test_a_fit_holds_blas_even_under_another_threads_limits():
    def look():
        with threads.using(1):
            found.update(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")

    found = set()
    with threadpool_limits(2, "blas"):
        other = threading.Thread(target=look)
        other.start()
        other.join()
    assert found == {1}


def test_a_limit_binds_dasks_local_scheduler():
    def noted(block):
        time.sleep(0.002)
        seen.add(threading.get_ident())
        return block

    seen = set()
    rows = dask.array.from_array(X[:800], chunks=(100, 20)).map_blocks(noted, meta=X[:0])
    with threadpool_limits(1):
        tw.Ridge().fit(rows, dask.array.from_array(y[:800], chunks=100))
    assert len(seen) == 1


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"])
def test_variables_limit_the_threads(monkeypatch, name):
    monkeypatch.setenv(name, "1")
    assert threads.default_threads() == 1


def test_joblibs_workers_keep_to_their_share():
    with parallel_config("loky", inner_max_num_threads=1):
        assert Parallel(2)([delayed(threads.default_threads)()]) == [1]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_an_affinity_that_is_set_after_the_first_fit_is_seen():
    allowed, before = os.sched_getaffinity(0), threads.default_threads()
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert threads.default_threads() == 1
    finally:
        os.sched_setaffinity(0, allowed)
    assert threads.default_threads() == before


V2 = "30 23 0:26 / {}/tree rw shared:4 - cgroup2 cgroup2 rw"
V1 = "31 23 0:27 {1} {0}/tree rw - cgroup cgroup rw,memory,cpu\n32 23 0:28 / {0}/v2 rw - cgroup2 none rw"
QUOTA_V1 = {"cpu.cfs_quota_us": 50_000, "cpu.cfs_period_us": 100_000}
SYSTEMS = {
    "systemd": (
        "0::/user.slice/run.scope",
        V2,
        {
            "user.slice": {"memory.max": 9 * 10**8, "cpu.max": "max 100000"},
            "user.slice/run.scope": {"memory.max": "max", "memory.high": 4 * 10**8, "cpu.max": "9000 10000"},
            "other.slice": {"memory.max": 10**7},
        },
    ),
    "slurm": (
        "0::/job_7/step_0/task_0",
        V2,
        {
            "job_7": {"memory.max": 4 * 10**8, "cpu.max": "100000 100000"},
            "job_7/step_0/task_0": {"memory.max": "max"},
        },
    ),
    "slurm, version 1": (
        "5:pids:/other\n4:memory,cpu:/job_7/step_0\n0::/",
        V1.replace("{1}", "/"),
        {
            "job_7": {"memory.limit_in_bytes": 4 * 10**8, **QUOTA_V1},
            "job_7/step_0": {"memory.limit_in_bytes": 2**63 - 4096, **QUOTA_V1, "cpu.cfs_quota_us": -1},
            "other": {"memory.limit_in_bytes": 10**7},
        },
    ),
    "container": ("0::/", V2, {".": {"memory.max": 4 * 10**8, "cpu.max": "50000 100000"}}),
    "container, version 1": (
        "4:memory,cpu:/docker/abc/job",
        V1.replace("{1}", "/docker/abc"),
        {"job": {"memory.limit_in_bytes": 4 * 10**8}, ".": QUOTA_V1},
    ),
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_limits_of_the_own_cgroup_and_of_its_ancestors_hold(tmp_path, monkeypatch, system):
    membership, mounts, tree = SYSTEMS[system]
    (tmp_path / "cgroup").write_text(membership + "\n")
    (tmp_path / "mountinfo").write_text("22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts.format(tmp_path))
    for group, files in tree.items():
        (tmp_path / "tree" / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / "tree" / group / name).write_text(f"{content}\n")
    monkeypatch.setattr(limits, "_THIS_PROCESS", tmp_path)
    assert (memory_limit(None), threads.default_threads()) == (2 * 10**8, 1)
