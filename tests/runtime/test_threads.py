import multiprocessing
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from processes import python_command
from reference import estimator, make_data
from threadpoolctl import threadpool_info, threadpool_limits

from thalweg._runtime import threads


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def fingerprint(kind, X, y, n_threads):
    model = estimator(kind, n_threads=n_threads).fit(X, y)
    return np.append(model.coef_, [*np.atleast_1d(model.intercept_), model.certificate_.gap]).tobytes()


def test_results_come_in_order_whichever_thread_finishes_first():
    last_done = threading.Event()

    def work(k):
        if k == 5:
            last_done.set()
        return k if k else last_done.wait(30)

    with threads.using(3):
        assert threads.each(work, range(6)) == [True, 1, 2, 3, 4, 5]


def test_nested_work_finishes_and_its_errors_reach_the_caller():
    with threads.using(8):
        assert threads.each(lambda k: sum(threads.each(abs, range(k))), [3, 4, 5]) == [3, 6, 10]
        with pytest.raises(ZeroDivisionError):
            threads.each(lambda k: threads.each(lambda j: 1 / (k - j), range(4)), [7, 2, 9])


def test_omp_num_threads_is_honoured(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threads.using(None):
        assert set(threads.each(lambda _: time.sleep(0.002) or threading.get_ident(), range(8))) == {
            threading.get_ident()
        }


@pytest.mark.parametrize(
    ("kind", "rows", "columns", "density"),
    [
        ("logistic", 40_000, 12, 1.0),
        ("softmax", 6000, 120, 1.0),
        ("squared", 40_000, 30, 1.0),
        ("huber", 30_000, 80, 0.1),
        ("logistic", 1500, 3000, 0.005),
        ("squared", 200, 5000, 1.0),
    ],
)
def test_fits_are_bit_identical_on_any_threads_and_side_by_side(kind, rows, columns, density):
    X, y = make_data(kind, rows, columns, density=density)
    X = X if density == 1 else scipy.sparse.csr_array(X)
    alone = fingerprint(kind, X, y, 1)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda count: fingerprint(kind, X, y, count), [2, 3, 8, None])) == {alone}


def test_blas_limits_are_restored_after_overlapping_and_failed_fits():
    X, y = make_data("logistic", 50, 3)
    with threadpool_limits(2, user_api="blas"):
        before, first, second = blas_threads(), threads.using(1), threads.using(1)
        with ThreadPoolExecutor(1) as other:
            first.__enter__()
            other.submit(second.__enter__).result()
            first.__exit__(None, None, None)
            during = blas_threads()
            other.submit(second.__exit__, None, None, None).result()
        assert (during, blas_threads()) == ({1}, before)
        estimator("logistic").fit(X, y)
        with pytest.raises(ValueError, match="NaN"):
            estimator("logistic").fit(X * np.nan, y)
        assert blas_threads() == before


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    arguments = "logistic", *make_data("logistic", 40_000, 12), 3
    in_parent = fingerprint(*arguments)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fingerprint, arguments).get(60) == in_parent


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_stops_a_long_fit_and_its_threads():
    script = """
        import signal, time, numpy as np, thalweg as tw
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it

        class Slow(tw.losses.Huber):
            def expand(self, y, z):
                print("pass", flush=True)
                time.sleep(0.2)
                return super().expand(y, z)

        X = np.random.default_rng(0).normal(size=(200_000, 30))
        model = tw.LinearRegressor(Slow(), n_threads=2)
        try:
            model.fit(X[:, 10:], X[:, :10] + X[:, 10:20])
        except KeyboardInterrupt:
            print("interrupted", hasattr(model, "n_features_in_"), flush=True)
    """
    with subprocess.Popen(python_command(script), stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline().startswith("pass")
            child.send_signal(signal.SIGINT)
            output, _ = child.communicate(timeout=30)
        finally:
            child.kill()
    assert "interrupted False" in output
    assert output.count("pass") <= 4  # each thread ends with the block that it is on
