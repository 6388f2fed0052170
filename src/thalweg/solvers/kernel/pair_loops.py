"""The hinge machines of many pairs of classes, each solved and proven on its whole Gram matrix."""

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.jit import compiled, inlined
from thalweg.proofs.hinge_loops import certify_hinge
from thalweg.solvers.kernel.smo_loops import kkt_thresholds, minimise_block

_ROUNDS = 16  # each longer than the last; a pair that needs more is better served by Newton steps
_OVERHEAD = 100  # of a step, in rows
_FIRST_SHARE = 0.2  # of tol: the violation, in margins, that usually brings the gap within it


@inlined
def _copy(source: Array, top: int, left: int, target: Array) -> None:
    for i in range(target.shape[0]):
        row, out = source[top + i, left:], target[i]
        for j in range(len(out)):
            out[j] = row[j]


@inlined
def _gather(gram: Array, rows: Array) -> Array:
    block = np.empty((len(rows), len(rows)))
    for k, i in enumerate(rows):
        for m, j in enumerate(rows):
            block[k, m] = gram[i, j]
    return block


@compiled
def _solve(
    gram: Array, columns: Array, target: Array, a: Array, tol: float, polish: bool, out: Array
) -> None:
    """Fill in `a` and, if the gap gets within `tol`, `out`: the intercept, the objective and the gap."""
    size, margin, C, lengths = len(a), abs(target[0]), columns[0], columns[1]
    rows, work, proof = np.arange(size), np.zeros((6, size)), np.empty(2)
    f, lower, upper, up, down, zeros = work[0], work[1], work[2], work[3], work[4], work[5]
    for i in rows:
        lower[i], upper[i] = (0.0, C[i]) if target[i] > 0 else (-C[i], 0.0)
    wanted = 0.0 if polish else _FIRST_SHARE * tol * margin
    for turn in range(_ROUNDS):
        highest, lowest, intercept = kkt_thresholds(
            rows, a, f, lower, upper, target, target, zeros, True, up, down
        )
        norm = longest = 0.0
        for i in rows:
            norm, longest = norm + lengths[i] * abs(a[i]), max(longest, lengths[i])
        violation, noise = highest - lowest, 8 * EPSILON * (margin + longest * norm)
        if violation <= 2 * max(wanted, noise):
            certify_hinge(f, columns, target, a, intercept, proof)
            if proof[1] <= tol * proof[0]:
                out[0], out[1], out[2] = intercept, proof[0], proof[1]
                return
            wanted = 0.03 * violation
        if not violation > noise:
            return

        active = np.nonzero((up >= lowest) | (down <= highest))[0]
        block = gram if len(active) == size else _gather(gram, active)
        own = np.empty((6, len(active)))
        for k, i in enumerate(active):
            own[0, k], own[1, k] = (up[i] - intercept) / violation, (down[i] - intercept) / violation
            own[2, k], own[3, k], own[4, k], own[5, k] = a[i], lower[i], upper[i], 0.0
        aim = max(wanted, noise, 1e-10 * violation)
        steps = (turn + 1) * (size + _OVERHEAD) ** 2 // (len(active) + _OVERHEAD)
        minimise_block(block, own[0], own[1], own[2], own[3], own[4], own[5], violation, aim, steps)
        for k, i in enumerate(active):
            a[i] = own[2, k]
        f[:] = 0.0
        for i in np.nonzero(a)[0]:
            row, coefficient = gram[i], a[i]
            for j in range(size):
                f[j] += coefficient * row[j]


@compiled
def solve_pairs(
    first_gram: Array,
    cross_gram: Array,
    second_gram: Array,
    first_classes: Array,
    second_classes: Array,
    edges: Array,
    columns: Array,
    margin: float,
    tol: float,
    polish: bool,
    coefficients: Array,
    results: Array,
) -> None:
    """Solve each pair i < j of a class from each list. Class i has the rows from `edges[i]` to the next.

    `columns` holds each row's C, its length in feature space, and the error of its kernel values.
    """
    for i in first_classes:
        for j in second_classes:
            if i >= j:
                continue
            top, left = edges[i] - edges[first_classes[0]], edges[j] - edges[second_classes[0]]
            m, n = edges[i + 1] - edges[i], edges[j + 1] - edges[j]
            gram, own, target, a = (
                np.empty((m + n, m + n)),
                np.empty((3, m + n)),
                np.empty(m + n),
                np.zeros(m + n),
            )
            _copy(first_gram, top, top, gram[:m, :m])
            _copy(second_gram, left, left, gram[m:, m:])
            _copy(cross_gram, top, left, gram[:m, m:])
            _copy(cross_gram.T, left, top, gram[m:, :m])
            _copy(columns, 0, edges[i], own[:, :m])
            _copy(columns, 0, edges[j], own[:, m:])
            target[:m], target[m:] = margin, -margin
            pair = i * (2 * len(edges) - i - 3) // 2 + j - i - 1
            _solve(gram, own, target, a, tol, polish, results[pair])
            for k in range(m):
                coefficients[j - 1, edges[i] + k] = a[k]
            for k in range(n):
                coefficients[i, edges[j] + k] = a[m + k]
