"""Every route of the string kernels against features counted straight from their definitions."""

import itertools
import math
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import SVC

from thalweg import KernelClassifier
from thalweg._runtime import threads
from thalweg.kernels import Gapped, Mismatch, Spectrum, Subsequence
from thalweg.kernels.strings import points as string_points
from thalweg.kernels.strings.subsequences import points as subsequence_points
from thalweg.kernels.strings.windows import masks, pairs, tables
from thalweg.kernels.strings.windows import points as window_points

examples = settings(max_examples=25, deadline=None, derandomize=True, database=None)
WINDOW_ROUTES = ["pairs", "masks", "tables"]
SUBSEQUENCE_ROUTES = ["features", "alignment"]


def windows(string, length):
    return [string[i : i + length] for i in range(len(string) - length + 1)]


def counted(kernel, string):
    if isinstance(kernel, Spectrum):
        return Counter(windows(string, kernel.k))
    if isinstance(kernel, Gapped):
        return Counter(
            tuple(None if i in mask else letter for i, letter in enumerate(window))
            for window in windows(string, kernel.length)
            for mask in itertools.combinations(range(kernel.length), kernel.gaps)
        )
    if isinstance(kernel, Mismatch):
        return Counter(
            word
            for word in itertools.product(kernel.alphabet, repeat=kernel.k)
            for window in windows(string, kernel.k)
            if sum(a != b for a, b in zip(word, window, strict=True)) <= kernel.m
        )
    features = Counter()
    for places in itertools.combinations(range(len(string)), kernel.k):
        features[tuple(string[i] for i in places)] += kernel.decay ** (places[-1] - places[0] + 1)
    return features


def brute_force(kernel, A, B):
    rows, columns = [counted(kernel, a) for a in A], [counted(kernel, b) for b in B]
    values = [sum(count * y[u] for u, count in x.items()) for x in rows for y in columns]
    return np.array(values, float).reshape(len(A), len(B))


def force(patch, route):
    def chosen(strategies):
        usable = route in strategies and math.isfinite(strategies[route].nanoseconds)
        return strategies[route] if usable else string_points.cheapest(strategies)

    patch.setattr(window_points, "cheapest", chosen)
    patch.setattr(subsequence_points, "cheapest", chosen)


def shrink(patch):
    """Make small inputs take the paths of large ones: several blocks, bands, heads and slices of time."""
    patch.setattr(tables, "_CACHED_BYTES", 1500)
    patch.setattr(pairs, "_TASK_WINDOWS", 16)
    patch.setattr(string_points, "_BLOCK_ROWS", 2)
    for module in (string_points, masks, tables, subsequence_points):
        patch.setattr(module, "MOST_BYTES", 1000)
    for module in (pairs, masks, tables, subsequence_points, window_points):
        patch.setattr(module, "BETWEEN_CHECKPOINTS", 2000)


def check(kernel, A, B, route, small=False):
    across, within = brute_force(kernel, A, B), brute_force(kernel, A, A)
    rtol = 1e-13 if isinstance(kernel, Subsequence) else 0
    weights = np.random.default_rng(0).integers(-9, 10, (len(A) + len(B), 2)) / 4
    with pytest.MonkeyPatch.context() as patch, threads.using(2):
        force(patch, route)
        if small:
            shrink(patch)
        x = kernel.fitted(A, np.ones(len(A))).points(A)
        y = x.alike(B)
        np.testing.assert_allclose(x.gram(y), across, rtol=rtol)
        np.testing.assert_allclose(x.gram(x), within, rtol=rtol)
        np.testing.assert_allclose(x.diagonal(), within.diagonal(), rtol=rtol)
        for other, gram, a in ((y, across, weights[len(A) :]), (x, within, weights[: len(A)])):
            np.testing.assert_allclose(x.times(other, a), gram @ a, rtol=0, atol=20 * rtol * gram.sum())
        patch.setattr(string_points, "_MOST_TABULATED", 0)
        if (features := x.features()) is not None:
            np.testing.assert_allclose(features.dense() @ features.dense().T, within, rtol=1e-13)


def random_strings(letters, count, longest, seed=0):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(list(letters), rng.integers(longest + 1))) for _ in range(count)]


@st.composite
def two_sets(draw):
    letters = draw(st.sampled_from(["a", "ab", "abcd", "ab\0\ud800🧬"]))
    strings = st.lists(st.text(st.sampled_from(letters), max_size=11), max_size=5)
    return draw(strings), draw(strings)


@pytest.mark.parametrize("route", [*WINDOW_ROUTES, "bands"])
@examples
@given(two_sets(), st.integers(1, 5), st.integers(0, 5), st.booleans())
def test_gapped(route, sets, length, gaps, small):
    check(Gapped(length, gaps % (length + 1)), *sets, route, small)


@pytest.mark.parametrize("route", [*WINDOW_ROUTES, "bands"])
@examples
@given(
    two_sets(), st.integers(1, 4), st.integers(0, 4), st.sampled_from(["", "a", "ab", "abcd"]), st.booleans()
)
def test_mismatch_with_foreign_characters(route, sets, k, m, alphabet, small):
    check(Mismatch(k, m % (k + 1), alphabet), *sets, route, small)


@pytest.mark.parametrize("route", SUBSEQUENCE_ROUTES)
@examples
@given(two_sets(), st.integers(1, 4), st.sampled_from([0.01, 0.5, 0.9, 1]), st.booleans())
def test_subsequence(route, sets, k, decay, small):
    check(Subsequence(k, decay), *sets, route, small)


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("route", WINDOW_ROUTES)
@pytest.mark.parametrize("kernel", [Spectrum(2), Gapped(7, 2), Mismatch(5, 2, "ACG")], ids=repr)
def test_more_windows_than_lanes(kernel, route, small):
    letters = "ACG" * 5 + "T" if isinstance(kernel, Mismatch) else "ACGT"
    count, longest = (18, 14) if small or isinstance(kernel, Mismatch) else (37, 90)
    check(
        kernel, random_strings(letters, count, longest), random_strings(letters, 5, longest, 1), route, small
    )


@pytest.mark.parametrize("kernel", [Gapped(4, 2), Mismatch(3, 1, "ACGN")], ids=repr)
def test_stray_letters_stay_out_of_the_tables(kernel):
    A, B = [*random_strings("ACG", 30, 60), "ACNGA", "TNNACG"], [*random_strings("ACG", 9, 60, 1), "GACNG"]
    check(kernel, A, B, "tables without strays")


@pytest.mark.parametrize("route", SUBSEQUENCE_ROUTES)
def test_more_strings_than_lanes(route):
    check(Subsequence(3, 0.7), random_strings("abc", 90, 10), random_strings("abc", 40, 10, 1), route)


@pytest.mark.parametrize("route", ["pairs", "masks", *SUBSEQUENCE_ROUTES])
def test_an_alphabet_beyond_one_byte(route):
    letters = "".join(map(chr, range(0x1F300, 0x1F500)))
    A = [letters[i : i + 20] for i in range(0, 300, 15)]
    kernel = Subsequence(2) if route in SUBSEQUENCE_ROUTES else Gapped(10, 1)
    check(kernel, A, [A[0][:9] + "x" + A[0][10:], letters[256:276]], route)


def test_words_that_collide_in_any_polynomial_hash_stay_apart():
    word = "".join("ab"[i.bit_count() % 2] for i in range(512))
    twin = word.translate(str.maketrans("ab", "ba"))
    check(Spectrum(1000), [word + twin, twin + word, word + word], [twin + word + twin], "masks")


@pytest.mark.parametrize("route", ["masks", "tables"])
def test_a_million_characters_are_counted_exactly(route, monkeypatch):
    force(monkeypatch, route)
    n = 10**6
    points = Gapped(3, 1).points(["a" * (n + 2), "aab"])
    assert points.gram(points).tolist() == [[3 * n * n, n], [n, 3]]
    assert points.diagonal().tolist() == [3 * n * n, 3]


@pytest.mark.parametrize("windows", [21_845, 21_846, 37_838])
def test_counts_at_the_edge_of_narrow_integers(windows, monkeypatch):
    force(monkeypatch, "tables")
    assert Gapped(3, 1)(["a" * (windows + 2), "b"])[0, 0] == 3 * windows**2


def test_subsequences_of_a_million_characters():
    assert Subsequence(2, 1)(["a" * 10**6])[0, 0] == pytest.approx(math.comb(10**6, 2) ** 2, rel=1e-14)


@pytest.mark.parametrize("kernel", [Gapped(6, 2), Mismatch(4, 1, "ACG"), Subsequence(3, 0.9)], ids=repr)
def test_the_number_of_threads_changes_nothing(kernel):
    points = kernel.points(random_strings("ACGT", 300, 60))
    a = np.random.default_rng(0).normal(size=(300, 3))
    results = []
    for count in (1, 3):
        with threads.using(count):
            results.append(np.hstack([points.gram(points), points.times(points, a)]))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("kernel", [Spectrum(), Mismatch(), Gapped(), Subsequence()], ids=repr)
def test_a_fit_equals_libsvm_on_counted_features(kernel):
    X = [string + "GATTACA" * (i % 2) for i, string in enumerate(random_strings("ACGT", 24, 9))]
    y, new = np.arange(24) % 2, ["", "GATNACA", "CCGATTAC"]
    model = KernelClassifier(kernel=kernel, alpha=1 / len(X)).fit(X, y)
    gram = brute_force(kernel.fitted(X, np.ones(len(X))), X + new, X)
    reference = SVC(kernel="precomputed", tol=1e-9).fit(gram[: len(X)], y)
    np.testing.assert_allclose(model.decision_function(X + new), reference.decision_function(gram), atol=1e-4)


def test_the_alphabet_is_that_of_strings_with_weight():
    assert Mismatch(2, 1).fitted(["ba", "xyz", "c"], np.array([1.0, 0.0, 2.0])) == Mismatch(2, 1, "abc")


def test_a_direct_call_takes_the_alphabet_of_both_sides():
    A, B = ["abx", "ab"], ["aby"]
    np.testing.assert_array_equal(Mismatch(2, 1)(A, B), brute_force(Mismatch(2, 1, "abxy"), A, B))


@pytest.mark.parametrize(
    "container",
    [tuple, np.array, pd.Series, pl.Series, pd.DataFrame, pl.DataFrame, lambda s: np.array(s)[:, None]],
    ids=["tuple", "array", "pandas", "polars", "pandas table", "polars table", "column"],
)
def test_containers(container):
    strings = ["abab", "", "bab"]
    np.testing.assert_array_equal(Mismatch(2, 1)(container(strings)), Mismatch(2, 1)(strings))


@pytest.mark.parametrize("kernel", [Spectrum(), Mismatch(), Gapped(), Subsequence()], ids=repr)
@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ("abc", "not one str"),
        (b"abc", "not one bytes"),
        (["a", b"b"], "row 1 is b'b'"),
        (["a", None], "row 1 is None"),
        (["a", math.nan], "row 1 is nan"),
        ([1, 2], "row 0 is 1"),
        ([["a", "b"]], "one column"),
    ],
)
def test_what_is_not_a_list_of_strings_is_refused(kernel, objects, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kernel(objects)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Spectrum(0), "from 1 to 1000 as k"),
        (Spectrum(2.5), "whole number"),
        (Spectrum(True), "whole number"),
        (Gapped(10**9, 4), "from 1 to 100 as length"),
        (Gapped(3, 4), "from 0 to 3 as gaps"),
        (Gapped(100, 50), r"limit is 2\*\*53"),
        (Mismatch(30, 11), "from 0 to 10 as m"),
        (Mismatch(alphabet=["ab"]), "single characters"),
        (Mismatch(alphabet=4), "single characters"),
        (Subsequence(3, 0), "decay from"),
        (Subsequence(3, 1.5), "decay from"),
        (Subsequence(3, math.nan), "decay from"),
        (Subsequence(100, 1), "limit of 1e150"),
    ],
    ids=repr,
)
def test_parameters_past_the_limits_are_refused(kernel, message):
    with pytest.raises(ValueError, match=message):
        kernel(["ab" * 500])


def test_a_value_that_would_take_hours_is_refused():
    with pytest.raises(ValueError, match=r"Row 1 has 1,000,000 characters.*an hour"):
        Subsequence(10)(["a", "abcdefghijklmnopqrst" * 50_000])
