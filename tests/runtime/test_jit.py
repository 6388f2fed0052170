"""Compiled code is never stale, and never needed for small dense work."""

import os
import zipfile
from pathlib import Path

import pytest
from processes import run_python

import thalweg
from thalweg._runtime.jit import NotCompilable, specialised

slope = None  # bound by `specialised`


def _slope_at(loss, z):
    return slope(loss, 0.0, z)


def with_package(folder):
    """A search path with this folder and the package that is under test."""
    return os.pathsep.join([str(folder), str(Path(thalweg.__file__).parents[1])])


def defined(body, helper="z", factor=1.0):
    """A loss as a notebook cell defines it: always under the same name."""
    cell = {"FACTOR": factor}
    exec(f"def helper(z): return {helper}\nclass Mine:\n def slope(self, y, z): return {body}", cell)
    return cell["Mine"]()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"body": "1.0 * z"}, {"body": "3.0 * z"}),
        ({"body": "helper(z)"}, {"body": "helper(z)", "helper": "z + 4.0"}),
        ({"body": "FACTOR * z"}, {"body": "FACTOR * z", "factor": 3.0}),
    ],
    ids=["method", "callee", "constant"],
)
def test_a_redefined_loss_runs_its_new_formula(first, second):
    results = [specialised(_slope_at, defined(**cell), ["slope"])(2.0) for cell in (first, second, first)]
    assert results == [2.0, 6.0, 2.0]


def test_changed_parameters_reach_compiled_code():
    loss = defined("self.rate * z")
    for loss.rate in (2, 0.25):
        assert specialised(_slope_at, loss, ["slope"])(2.0) == 2.0 * loss.rate


@pytest.mark.parametrize("body", ["(lambda: z)()", "self.missing(z)"])
def test_python_that_cannot_be_compiled_is_reported(body):
    with pytest.raises(NotCompilable):
        specialised(_slope_at, defined(body), ["slope"])(2.0)


def test_the_disk_cache_is_used_but_not_for_an_edited_formula(tmp_path):
    (tmp_path / "loop.py").write_text("slope = None\ndef at(loss, z):\n    return slope(loss, z)\n")
    script = """
        import loop
        from thalweg._runtime.jit import specialised
        class Mine:
            def slope(self, z):
                return {} * z
        print(specialised(loop.at, Mine(), ["slope"])(2.0))
    """
    settings = {
        "PYTHONPATH": with_package(tmp_path),
        "NUMBA_CACHE_DIR": str(tmp_path),
        "NUMBA_DEBUG_CACHE": "1",
    }
    outputs = [run_python(script.format(factor), **settings) for factor in (1.0, 3.0, 1.0)]
    assert [output.split()[-1] for output in outputs] == ["2.0", "6.0", "2.0"]
    assert ["data loaded" in output for output in outputs] == [False, False, True]


def test_small_dense_fits_loading_and_predicting_import_no_numba(tmp_path):
    script = f"""
        import sys, numpy as np, scipy.sparse, thalweg as tw
        X = np.random.default_rng(0).normal(size=(300, 8))
        y = np.arange(300) % 3
        for model in tw.LinearClassifier(), tw.LinearRegressor(alpha=0), tw.LinearRegressor("huber"):
            tw.save(model.fit(X, y), {str(tmp_path / "m.thalweg")!r})
            loaded = tw.load({str(tmp_path / "m.thalweg")!r})
            loaded.predict(X), loaded.predict(scipy.sparse.csr_array(np.tile(X, (50, 1))))
        print("numba" in sys.modules or "dask" in sys.modules)
    """
    assert run_python(script) == "False"


def test_ctrl_c_while_numba_loads_or_compiles_does_no_lasting_harm(tmp_path):
    script = """
        import signal
        from sklearn.datasets import make_moons
        import thalweg as tw

        X, y = make_moons(100, random_state=0)
        model, interruptions = tw.SVC(), 0
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for wait in [0.02, 0.04, 0.08] * 5 + [0]:
            try:
                signal.setitimer(signal.ITIMER_REAL, wait)
                model.fit(X, y)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                interruptions += 1
        print(interruptions > 0, model.score(X, y))
    """
    assert run_python(script, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["True", "1.0"]


def test_a_cache_that_is_mixed_up_or_damaged_changes_no_result(tmp_path):
    (tmp_path / "loop.py").write_text("def corner(matrix):\n    return matrix[0, 1]\n")
    script = """
        import loop, numpy as np
        from thalweg._runtime.jit import compiled
        corner, matrix = compiled(loop.corner), np.array([[0, 1], [2, 3]])
        print(corner(matrix), corner(matrix.T))
    """
    settings = {"PYTHONPATH": with_package(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python(script, **settings) == "1 2"
    first, second = sorted(tmp_path.rglob("*.nbc"))
    first.write_bytes(second.read_bytes())  # as when two processes save at once
    second.write_bytes(b"")
    assert run_python(script, **settings) == "1 2"
    for index in tmp_path.rglob("*.nbi"):
        index.write_bytes(b"\x80\x63 no pickle")
    assert run_python(script, **settings) == "1 2"
    assert run_python(script, **settings, NUMBA_DEBUG_CACHE="1").count("data loaded") == 2


def test_processors_of_two_types_never_write_to_the_same_file(tmp_path):
    """Each saves as if the other had not yet, which is what happens when they save at once."""
    (tmp_path / "loop.py").write_text("def double(x):\n    return 2 * x\n")
    script = "import loop; from thalweg._runtime.jit import compiled; print(compiled(loop.double)(4))"
    names = []
    for folder, processor in ("host", {}), ("generic", {"NUMBA_CPU_NAME": "generic"}):
        settings = {
            "PYTHONPATH": with_package(tmp_path),
            "NUMBA_CACHE_DIR": str(tmp_path / folder),
            **processor,
        }
        assert run_python(script, **settings) == "8"
        names += [path.name for path in (tmp_path / folder).rglob("*.nb?")]
    assert len(set(names)) == 4


@pytest.mark.parametrize("name", ["library.zip", "library.whl"])
def test_sparse_rows_are_fitted_when_the_package_is_in_an_archive(tmp_path, name):
    package = Path(thalweg.__file__).parent
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        for path in package.rglob("*.py"):
            archive.write(path, path.relative_to(package.parent))
    script = f"""
        import sys, numpy as np, scipy.sparse, thalweg as tw
        X = scipy.sparse.random_array((400, 3000), density=0.01, format="csr", rng=0)
        model = tw.LinearClassifier("hinge").fit(X, np.arange(400) % 2)
        print({name!r} in tw.__file__, "numba" in sys.modules, model.certificate_.converged)
    """
    assert (
        run_python(script, PYTHONPATH=str(tmp_path / name), XDG_CACHE_HOME=str(tmp_path)) == "True True True"
    )
