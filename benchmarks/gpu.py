"""Race Thalweg on CuPy arrays against PyTorch's L-BFGS on the same card: `python -m benchmarks.gpu`.

L-BFGS runs in the data's own precision, with a strong Wolfe line search, for the fewest iterations that reach
the accuracy. It is told that number, and proves nothing.
"""

import argparse
import gzip
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cupy
import numpy as np
import torch
from torch.nn import functional

import thalweg as tw

MOST_EVALUATIONS = 3000
LOSSES = {
    "logistic": lambda z, y: functional.softplus(-y * z[:, 0], threshold=40).mean(),
    "softmax": functional.cross_entropy,
    "ridge": lambda z, y: 0.5 * ((z[:, 0] - y) ** 2).mean(),
}


class Race(NamedTuple):
    data: str
    loss: str
    X: torch.Tensor
    y: torch.Tensor

    @property
    def accuracy(self) -> float:
        return 1e-4 if self.loss == "softmax" else 1e-6

    def objective(self, X: torch.Tensor, w: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return LOSSES[self.loss](X @ w + b, self.y) + 0.5 / len(X) * (w * w).sum()


def races(fashion: Path | None) -> Iterator[Race]:
    if fashion:
        pixels, labels = (
            torch.tensor(np.frombuffer(gzip.decompress((fashion / name).read_bytes()), np.uint8, offset=skip))
            for name, skip in [("train-images-idx3-ubyte.gz", 16), ("train-labels-idx1-ubyte.gz", 8)]
        )
        X, labels = pixels.cuda().reshape(-1, 784) / 255, labels.cuda().long()
        yield Race("fashion", "logistic", X, 2.0 * (labels == 6) - 1)
        yield Race("fashion", "softmax", X, labels)
    torch.manual_seed(0)
    for rows, width, dtype in [(2_000_000, 1000, torch.float32), (4_000_000, 100, torch.float64)]:
        # Correlated columns whose spectrum falls as 1/k, as that of embeddings and images does.
        options = {"device": "cuda", "dtype": dtype}
        mixing = torch.linalg.qr(torch.randn(width, width, **options))[0]
        X = torch.randn(rows, width, **options) @ (
            mixing / torch.arange(1, width + 1, **options)[:, None] ** 0.5
        )
        X /= X[:10_000].std(dim=0)
        signal = X @ torch.randn(width, 10, **options) * (2 / width**0.5) + torch.randn(rows, 10, **options)
        yield Race("generated", "logistic", X, signal[:, 0].sign())
        yield Race("generated", "softmax", X, signal.argmax(dim=1))
        yield Race("generated", "ridge", X, signal[:, 0].clone())


def thalweg(race: Race, tol: float) -> tuple[torch.Tensor, torch.Tensor]:
    model = tw.LinearRegressor(tol=tol) if race.loss == "ridge" else tw.LinearClassifier(tol=tol)
    model.fit(cupy.from_dlpack(race.X), cupy.from_dlpack(race.y))
    return torch.tensor(np.atleast_2d(model.coef_).T).cuda(), torch.tensor(model.intercept_).cuda()


class Arrived(Exception):
    pass


def lbfgs(race: Race, stop: Callable[[int, torch.Tensor, torch.Tensor], bool]) -> int:
    """Run until `stop(evaluations, w, b)`, or until it gives up; count the evaluations."""
    outputs = 10 if race.loss == "softmax" else 1
    w, b = (race.X.new_zeros(shape, requires_grad=True) for shape in [(race.X.shape[1], outputs), outputs])
    limits = {
        "max_iter": MOST_EVALUATIONS,
        "max_eval": MOST_EVALUATIONS,
        "tolerance_grad": 0,
        "tolerance_change": 0,
    }
    optimiser = torch.optim.LBFGS([w, b], history_size=10, line_search_fn="strong_wolfe", **limits)
    count = 0

    def closure() -> torch.Tensor:
        nonlocal count
        if stop(count, w.detach(), b.detach()):
            raise Arrived
        count += 1
        optimiser.zero_grad()
        value = race.objective(race.X, w, b)
        value.backward()
        return value

    try:
        optimiser.step(closure)
    except Arrived:
        return count
    return count


def best_of_three(run: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        torch.cuda.synchronize()
        began = time.perf_counter()
        run()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return min(times)


def row(race: Race) -> str:
    exact = race.X.double()
    optimum = float(race.objective(exact, *thalweg(race, 1e-9)))

    def error(w: torch.Tensor, b: torch.Tensor) -> float:
        return float(race.objective(exact, w.double(), b.double())) / optimum - 1

    if error(*thalweg(race, race.accuracy)) > race.accuracy:
        raise SystemExit(f"Thalweg missed the accuracy on {race.loss}, {race.data}.")
    errors: list[float] = []
    lbfgs(race, lambda _, w, b: errors.append(error(w, b)) or errors[-1] <= race.accuracy)
    needed = int(np.argmin(errors))
    peer = best_of_three(lambda: lbfgs(race, lambda count, *_: count >= needed))
    ours = best_of_three(lambda: thalweg(race, race.accuracy))
    missed = f" (stops at {min(errors):.0e})" if min(errors) > race.accuracy else ""
    shape = f"{race.X.shape[0]:,} × {race.X.shape[1]:,} {str(race.X.dtype).removeprefix('torch.')}"
    cells = [f"{race.loss}, {race.data}", shape, f"{race.accuracy:.0e}", f"{peer:.3f}{missed}", f"{ours:.3f}"]
    return f"| {' | '.join(cells)} | {peer / ours:.1f}× |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fashion", type=Path, help="the folder with Fashion-MNIST's idx files")
    fashion = parser.parse_args().fashion
    print(f"{torch.cuda.get_device_name()}, CuPy {cupy.__version__}, PyTorch {torch.__version__}\n")
    print("| race | shape | accuracy | L-BFGS s | Thalweg s | ratio |\n|---|---|---|---|---|---|")
    for race in races(fashion):
        print(row(race), flush=True)


if __name__ == "__main__":
    main()
