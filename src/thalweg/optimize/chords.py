"""A search among a function's chords: for one below its graph, and for the least and most bent."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg.objectives.function import UserFunction

_CLEAR = 1e4 * EPSILON  # of the values' size: a chord no higher than this is as good as flat
_SHORTEST = 1e-3  # chord, as a share of the box; shorter ones would measure rounding
_LONG = 0.05  # a flat chord of this share shows a curvature of 0
_ROUNDS = 4  # of closing in on the extremes of curvature
_KRYLOV_STEPS = 20  # Hessian products in a search for the extreme directions
_MOST_DIFFERENCES = 4000  # variables times rounds that get such a search
_SUSPECTS = 10  # chords that are checked against the function's own noise
_PIECES = 50  # chords along a suspect, each at most that share of its length, which measure the noise
_ABOVE_NOISE = 30.0


class Chord(NamedTuple):
    middle: Array  # in the unit cube
    half: Array
    height: float  # above the graph, at the middle
    curvature: float | None  # None if rounding hides it


class Chords:
    """It works in the unit cube, so that each variable is explored over its own range."""

    def __init__(self, f: Callable[..., Any], lower: Array, upper: Array, rng: np.random.Generator) -> None:
        self.function, self.rng = UserFunction(f, lower), rng
        self.lower, self.widths = np.ravel(lower), np.ravel(upper - lower)
        self.size, self.free = len(self.widths), self.widths > 0
        self.offset = (np.abs(self.lower[self.free]) / self.widths[self.free]).max()
        self.chords: list[Chord] = []

    def _place(self, u: Array) -> Array:
        return self.lower + self.widths * u.clip(0.0, 1.0)

    def _value(self, u: Array) -> float:
        return self.function.evaluate(self._place(u)).value

    def ends(self, chord: Chord) -> tuple[Array, Array]:
        a, b = (self.function.shaped(self._place(chord.middle + side * chord.half)) for side in (-1, 1))
        return a, b

    def _measure(self, middle: Array, half: Array) -> list[Chord]:
        """The chord, if it has a length and its ends are in the domain. A hole between them counts."""
        half = half * self.free
        middle, share = middle.clip(np.abs(half), 1 - np.abs(half)), np.abs(half).max()
        a, b = self._value(middle - half), self._value(middle + half)
        if not (math.isfinite(a + b) and share):
            return []
        height = a / 2 + b / 2 - self._value(middle)
        rounding = abs(a - b) / share * (1 + self.offset)  # from rounding the points
        if abs(height) > _CLEAR * (abs(a) + abs(b) + rounding):
            return [Chord(middle, half, height, float(2 * height / np.sum((half * self.widths) ** 2)))]
        return [Chord(middle, half, height, 0.0 if share >= _LONG else None)]

    def _extreme(self, sign: int) -> Chord:
        return max(self.chords, key=lambda c: -math.inf if c.curvature is None else sign * c.curvature)

    def _random_half_length(self) -> float:
        return 0.5 * _SHORTEST ** self.rng.random()

    def _principal_ways(self, u: Array) -> Iterator[Array]:
        """The directions of least and most curvature near u, which random chords miss in many dimensions.

        They come from the Krylov space of a random direction, with Hessian products by differences.
        """
        step, axes = 10 * _SHORTEST, np.flatnonzero(self.free)
        u = u.clip(2 * step, 1 - 2 * step)

        def gradient(v: Array) -> Array:
            moves = (step * (np.arange(self.size) == k) for k in axes)
            return np.array([self._value(v + move) - self._value(v - move) for move in moves])

        basis, products = np.zeros((0, len(axes))), []
        product, move = self.rng.normal(size=len(axes)), np.zeros(self.size)
        for _ in range(min(len(axes), _KRYLOV_STEPS)):
            basis = np.vstack([basis, np.linalg.qr(np.vstack([basis, product]).T)[0][:, -1]])
            move[axes] = step * basis[-1]
            if not np.isfinite(product := gradient(u + move) - gradient(u - move)).all():
                return
            products.append(product)
        hessian = basis @ np.transpose(products)
        lengths, vectors = np.linalg.eigh((basis * self.widths[axes] ** 2) @ basis.T)  # in the user's units
        whiten = vectors / np.sqrt(np.maximum(lengths, EPSILON * lengths[-1]))
        for vector in np.linalg.eigh(whiten.T @ (hessian + hessian.T) @ whiten)[1].T[[0, -1]]:
            move[axes] = whiten @ vector @ basis
            yield move / np.abs(move).max()

    def explore(self, samples: int) -> None:
        rng, size = self.rng, self.size
        for k in range(samples):  # every other chord moves only a variable or two
            way = rng.normal(size=size) * (rng.random(size) < 2 / size if k % 2 else 1.0)
            self.chords += self._measure(
                rng.random(size), self._random_half_length() * way / (np.abs(way).max() or 1.0)
            )
        if not self.chords:
            raise ValueError("f is NaN or infinite almost everywhere within the bounds.")
        for count, sign in enumerate((-1, 1) * _ROUNDS, start=1):
            if size > 1 and count * size <= _MOST_DIFFERENCES:
                middle = self._extreme(sign).middle
                for way in self._principal_ways(middle):
                    for share in 0.5, _LONG, 0.1 * _LONG:
                        self.chords += self._measure(middle, share * way)
            best = self._extreme(sign)
            for _ in range(samples // (8 * _ROUNDS)):
                half = best.half * (self._random_half_length() / np.abs(best.half).max())
                self.chords += self._measure(
                    best.middle + self._random_half_length() * rng.normal(size=size), half
                )

    def refutation(self) -> Chord | None:
        """A chord below the graph by far more than f's own noise, as much shorter chords along it show it.

        The noise of float32, or of terms that cancel, is far above that of rounding the value.
        """
        below = sorted((c for c in self.chords if (c.curvature or 0.0) < 0), key=lambda c: c.height)
        for chord in below[:_SUSPECTS]:
            places = chord.middle + self.rng.uniform(-1, 1, (_PIECES, 1)) * chord.half
            halves = self.rng.uniform(0.2, 1, (len(places), 1)) * chord.half / _PIECES
            pieces = [piece for pair in zip(places, halves, strict=True) for piece in self._measure(*pair)]
            noise = np.quantile([abs(p.height) for p in pieces if math.isfinite(p.height)] or [0.0], 0.9)
            if -chord.height > _ABOVE_NOISE * noise:
                return chord
        return None
