"""Read and set the numbers of threads of the BLAS and OpenMP libraries that are loaded."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from threadpoolctl import LibController, ThreadpoolController


class Library(NamedTuple):
    get_threads: Callable[[], int]
    set_threads: Callable[[int], object]


class Libraries(NamedTuple):
    shared: list[Library]  # BLAS with one count for the process
    per_thread: list[Library]  # BLAS with a count for each thread that calls it
    openmp: list[Library]  # only read: `threadpool_limits` shows here whatever the BLAS


@cache
def libraries() -> Libraries:
    import scipy.linalg  # noqa: F401 (loads SciPy's own BLAS, so that the controller finds it)

    found = Libraries([], [], [])
    for controller in ThreadpoolController().lib_controllers:
        library = Library(controller.get_num_threads, controller.set_num_threads)
        layer = getattr(controller, "threading_layer", None)
        if controller.user_api == "openmp":
            found.openmp.append(library)
        elif controller.user_api != "blas" or layer in ("disabled", "sequential"):
            continue
        elif controller.internal_api == "mkl" or (controller.internal_api, layer) == ("openblas", "openmp"):
            found.per_thread.append(library)
        elif controller.internal_api == "openblas":
            found.shared.append(_openblas(controller) or library)
        elif library.get_threads() > 1:  # BLIS has one thread by default, which is nobody's limit
            found.shared.append(library)
    return found


def _openblas(controller: LibController) -> Library | None:
    """OpenBLAS's own functions. threadpoolctl heeds only one thread, but fits start and end on any."""
    for prefix, suffix in product(["", "scipy_"], ["", "64_", "_64"]):
        names = [f"{prefix}openblas_{verb}_num_threads{suffix}" for verb in ("get", "set")]
        if hasattr(controller.dynlib, names[0]):
            return Library(*(getattr(controller.dynlib, name) for name in names))
    return None


def counts(libraries: Sequence[Library]) -> list[int]:
    return [library.get_threads() for library in libraries]


def hold(libraries: Sequence[Library]) -> list[int]:
    """Give each library one thread. Returns the counts from before."""
    before = counts(libraries)
    for library, count in zip(libraries, before, strict=True):
        if count != 1:
            library.set_threads(1)
    return before


def restore(libraries: Sequence[Library], before: Sequence[int]) -> None:
    for library, count in zip(libraries, before, strict=True):
        if count != 1:
            library.set_threads(count)
