"""What `_runtime/private_apis.py` relies on. A failure here means that a library has changed beneath it."""

import threading
import tomllib
from importlib.metadata import version
from pathlib import Path

import dask.array
import dask.threaded
import pytest
from distributed import Client

from thalweg._runtime import private_apis
from thalweg._runtime.jit import compiled, inlined

CHECKED = {"numba": (0, 68), "llvmlite": (0, 50)}


@pytest.mark.parametrize("name", CHECKED)
def test_no_newer_compiler_is_allowed_or_installed_than_has_been_checked(name):
    major, minor = CHECKED[name]
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (requirement,) = (line for line in project["dependencies"] if line.startswith(name))
    advice = f"Check private_apis.py against this {name}, then raise CHECKED and the bound in pyproject.toml."
    assert requirement.endswith(f",<{major}.{minor + 1}"), advice
    assert tuple(map(int, version(name).split(".")[:2])) <= CHECKED[name], advice


def test_numba_uses_our_cache_and_names_its_files_as_we_say(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    first, second = (inlined(lambda x: x + 1) for _ in range(2))
    for dispatcher in first, second:
        private_apis.cache_on_disk(dispatcher, lambda target: "our_name")
        assert dispatcher(1) == 2
    assert ["our_name" in path.name for path in tmp_path.rglob("*.nb?")] == [True, True]
    assert [sum(dispatcher.stats.cache_hits.values()) for dispatcher in (first, second)] == [0, 1]


def test_numba_compiles_through_our_function():
    dispatcher, calls = inlined(lambda x: x + 1), []
    private_apis.compile_through(dispatcher, lambda compile, types: calls.append(types) or compile(types))
    assert (dispatcher(1), len(calls)) == (2, 1)


@pytest.mark.parametrize("which", [0, 1], ids=["numba", "llvm"])
def test_each_compiler_lock_holds_up_compiling(tmp_path, monkeypatch, which):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    compiled(lambda x: x + 1)(1)  # the first compilation is slow anyway
    thread = threading.Thread(target=compiled(lambda x: x + 2), args=[1])
    with private_apis.compiler_locks()[which]:
        thread.start()
        thread.join(0.5)
        assert thread.is_alive()
    thread.join()


def test_python_tells_which_thread_imports_a_module(tmp_path, monkeypatch):
    source = "from thalweg._runtime.private_apis import imports_under_way\nfound = imports_under_way()"
    (tmp_path / "being_imported.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert __import__("being_imported").found["being_imported"] == threading.get_ident()
    assert not private_apis.imports_under_way().get("being_imported")


def test_dask_tells_its_scheduler_and_a_workers_memory():
    array = dask.array.ones(4)
    assert private_apis.dask_scheduler(array) == (dask.threaded.get, False)
    with Client(processes=False, n_workers=1, memory_limit=4e9, dashboard_address=None) as client:
        assert private_apis.dask_scheduler(array) == (client.get, True)
        assert client.submit(private_apis.dask_worker_memory).result() == 4e9


def test_dask_has_the_warning_and_the_error_that_we_handle():
    assert issubclass(private_apis.dask_version_warning(), Warning)
    assert issubclass(private_apis.dask_connection_error(), OSError)
