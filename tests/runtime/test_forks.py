"""A forked child works, or says at once why it cannot, whatever its parent's other threads were doing."""

import os
import textwrap

import pytest
from processes import run_python

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np

X = np.random.default_rng(0).normal(size=(60, 3))
y = X[:, 0] > 0
inside, leave = threading.Event(), threading.Event()

def stall(seconds=60):
    '''Keep the first thread that comes here.'''
    if not inside.is_set():
        inside.set()
        leave.wait(seconds)

def meanwhile(work):
    threading.Thread(target=work, daemon=True).start()
    assert inside.wait(60)

def in_child(work):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0, "the child hung"
        return
    signal.alarm(60)
    try:
        print(work(), flush=True)
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
"""


def run(script, **environment):
    return run_python(PRELUDE + textwrap.dedent(script), **environment).splitlines()


def test_a_child_inherits_no_lock_of_a_cached_attribute_or_of_a_kernel_function():
    script = """
        import thalweg as tw
        from threadpoolctl import threadpool_info
        from thalweg._runtime.caching import cached_property

        class Lazy:
            @cached_property
            def value(self):
                stall()
                return 7

        meanwhile(lambda: Lazy().value)
        in_child(lambda: Lazy().value)

        def kernel(A, B):
            stall()
            return A @ B.T

        fit = lambda: tw.SVC(kernel=tw.kernels.Function(kernel, batched=True)).fit(X, y).score(X, y) > 0.9
        fit()
        before = threadpool_info()
        inside.clear()
        meanwhile(fit)
        in_child(lambda: (fit(), threadpool_info() == before))
    """
    assert run(script) == ["7", "(True, True)"]


def test_a_fork_waits_for_an_import_and_for_the_compiler():
    script = """
        import thalweg

        class SlowDisk:
            def find_spec(self, name, *rest):
                if name == "numba":
                    stall(0.3)

        def negate(number):
            from thalweg._runtime.jit import inlined
            return inlined(lambda x: -x)(number)

        sys.meta_path.insert(0, SlowDisk())
        meanwhile(lambda: __import__("thalweg._runtime.jit"))
        in_child(lambda: negate(1))

        from thalweg._runtime.jit import inlined, overload

        def slow_to_compile():
            pass

        overload(slow_to_compile)(lambda: stall(0.3) or (lambda: 0))
        inside.clear()
        meanwhile(inlined(lambda: slow_to_compile()))
        in_child(lambda: negate(2))
    """
    assert run(script) == ["-1", "-2"]


def test_a_child_fits_dask_arrays_after_its_parent_has():
    script = """
        import dask.array, thalweg as tw

        def fit():
            rows = dask.array.from_array(X, chunks=(20, 3))
            return tw.LinearRegressor(alpha=0).fit(rows, 2 * rows[:, 0]).coef_[0].round(6)

        fit()
        in_child(fit)
    """
    assert run(script) == ["2.0"]


def test_tables_work_in_a_child_until_the_parent_has_used_polars(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("size,price\n" + "".join(f"{size},{3 * size}\n" for size in range(40)))
    script = f"""
        import polars as pl
        from thalweg import SVR, Ridge, TableEncoder, fit_table
        from thalweg.tables import read_table

        fit = lambda: fit_table({str(path)!r}, "price")
        in_child(lambda: fit().scores["r2"] > 0.99)
        model, table = fit(), pl.DataFrame({{"size": [1, 2, 3]}})
        in_child(fit)
        in_child(lambda: model.predict(table))
        in_child(lambda: TableEncoder().fit(table))
        in_child(lambda: Ridge().fit(table, [1, 2, 3]))
        in_child(lambda: SVR().fit(table, [1, 2, 3]))
        in_child(lambda: read_table({str(path)!r}))
    """
    first, *refusals = run(script)
    assert first == "True"
    assert ['get_context("spawn")' in refusal for refusal in refusals] == [True] * 6


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
def test_a_child_that_is_the_first_to_import_thalweg_refuses_tables_too():
    script = """
        import polars as pl

        table = pl.DataFrame({"size": [3, 1, 2]}).sort("size")
        in_child(lambda: __import__("thalweg").TableEncoder().fit(table))
    """
    assert "forked after its parent had used Polars" in run(script)[0]
