"""Choosing the rows to hold out."""

import numpy as np
import polars as pl

from thalweg.workflow.preparation.dataset import Dataset

NEVER = -1  # the fold of a row that is always trained on
_MOST_COPIES = 20  # of a row, on average; more are repeated observations of a few cases
_BEYOND_CHANCE, _FAR_BEYOND_CHANCE = 2, 100  # times the coincidences expected, for whole and partial copies
_FINGERPRINT = 5  # columns; fewer may be equal because one follows from the others

Splits = list[tuple[np.ndarray, np.ndarray]]  # the rows to train on, and the rows held out


def held_out_masks(dataset: Dataset, count: int, plenty: int) -> list[np.ndarray]:
    """A mask of the rows in each of `count` folds; only the first one if there are `plenty` rows or more."""
    folds = assign_folds(_used_columns(dataset), dataset.y, count, stratify=dataset.classes is not None)
    masks = (folds == fold for fold in range(count if len(folds) < plenty else 1))
    return [held for held in masks if held.any()]


def _used_columns(dataset: Dataset) -> pl.DataFrame:
    left_out = dataset.encoding.encoder.left_out_
    return dataset.inputs.select(column for column in dataset.inputs if column.name not in left_out)


def exact_copies(dataset: Dataset) -> np.ndarray:
    """A number for each row, which it shares with the rows that equal it, unless they do so by chance."""
    frame = _with_target(_used_columns(dataset), dataset.y)
    return _group_copies(frame, np.random.default_rng(0), exact=True)


def assign_folds(inputs: pl.DataFrame, y: np.ndarray, count: int, stratify: bool) -> np.ndarray:
    """A fold for each row, the same for all copies of a row.

    With `stratify`, each class is dealt evenly and is present whichever fold is held out.
    """
    random = np.random.default_rng(0)
    groups = _group_copies(_with_target(inputs, y), random)
    strata = np.zeros(groups.max() + 1, dtype=np.int64)
    if stratify:
        strata[groups] = y
    order = random.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    folds = np.empty(len(strata), dtype=np.int64)
    folds[order] = np.arange(len(order)) % count
    folds[np.bincount(strata)[strata] == 1] = NEVER
    return folds[groups]


def _with_target(inputs: pl.DataFrame, y: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(
        [pl.Series("y", y), *(column.rename(str(place)) for place, column in enumerate(inputs))]
    )


def _group_copies(frame: pl.DataFrame, random: np.random.Generator, exact: bool = False) -> np.ndarray:
    """Number the distinct rows in order of appearance.

    Where the columns have so few values that rows are bound to coincide, equal rows are separate
    observations, and holding them out together would hide whole cases from training. Shuffling each
    column on its own shows how many coincidences to expect.
    """
    hashes, beyond_chance = frame.hash_rows(), _BEYOND_CHANCE
    if not exact and hashes.n_unique() == frame.height and frame.width > _FINGERPRINT:
        # A copy may have a number or time of its own.
        shared = [column for column in frame if not _all_differ(column)]
        if _FINGERPRINT <= len(shared) < frame.width:
            frame = pl.DataFrame(shared)
            hashes, beyond_chance = frame.hash_rows(), _FAR_BEYOND_CHANCE
    distinct = hashes.n_unique()
    if 0 < (copies := frame.height - distinct) < _MOST_COPIES * distinct:
        shuffled = pl.DataFrame([column.gather(random.permutation(frame.height)) for column in frame])
        if beyond_chance * (frame.height - shuffled.hash_rows().n_unique()) < copies:
            _, first, groups = np.unique(hashes.to_numpy(), return_index=True, return_inverse=True)
            return np.argsort(np.argsort(first))[groups]
    return np.arange(frame.height)


def _all_differ(column: pl.Series) -> bool:
    return all(part.n_unique() == len(part) for part in (column.head(1000), column))  # the first is quick
