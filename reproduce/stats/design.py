"""The study design: which samples are independent, and which labels are exchangeable.

An experimental unit is a group's samples of one class. Without groups, each sample is a unit. If
the features are unrelated to the classes, the units of a block are exchangeable. A group with
several classes is a block, and all groups with one class together form one more block.

The splitters, the calibration, the confidence intervals and every test use this one definition.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import numpy as np

# How labels are permuted. The last scheme applies if only some groups have several classes.
PermutationScheme = Literal["samples", "groups", "within groups", "between and within groups"]
# Permutations are drawn until this many times the requested number have been tried.
_MAX_ATTEMPT_RATIO = 20


class StudyDesign:
    """The experimental units of the samples with class codes `labels` and group codes `groups`.

    Attributes
    ----------
    units : ndarray of shape (n_samples,)
        The index of each sample's unit.
    unit_labels, unit_groups, unit_sizes : ndarray of shape (n_units,)
        Each unit's class code, group (numbered from 0) and number of samples.
    """

    def __init__(self, labels: np.ndarray, groups: np.ndarray | None = None) -> None:
        self.labels, n_classes = labels, labels.max() + 1
        self.groups = encode_groups(groups, len(labels))
        keys, self.units, self.unit_sizes = np.unique(
            self.groups * n_classes + labels, return_inverse=True, return_counts=True
        )
        self.unit_groups, self.unit_labels = np.divmod(keys, n_classes)

    @property
    def n_units(self) -> int:
        return len(self.unit_sizes)

    @cached_property
    def unit_blocks(self) -> np.ndarray:
        """Each unit's block, numbered from 0."""
        is_mixed = np.bincount(self.unit_groups)[self.unit_groups] > 1
        return np.unique(np.where(is_mixed, self.unit_groups, -1), return_inverse=True)[1]

    @property
    def is_testable(self) -> np.ndarray:
        """For each class, whether it has several units, so that a fold can hold one out."""
        return np.bincount(self.unit_labels) > 1

    @property
    def scheme(self) -> PermutationScheme:
        """The name of the way in which `permute_units` exchanges labels."""
        is_mixed = np.bincount(self.unit_groups)[self.unit_groups] > 1
        if not is_mixed.any():
            return "samples" if self.n_units == len(self.labels) else "groups"
        has_between = len(np.unique(self.unit_labels[~is_mixed])) > 1
        return "between and within groups" if has_between else "within groups"

    def count_effective_units(self, mask: np.ndarray) -> float:
        """Return Kish's effective number of units among the samples in `mask`.

        A unit is one observation, weighted by its number of samples. Units of equal size count in
        full, and units of unequal size as somewhat fewer.
        """
        sizes = np.bincount(self.units[mask])
        return float(sizes.sum() ** 2 / (sizes @ sizes))

    def permute_units(self, seed: int | None) -> np.ndarray:
        """Return, for each sample, the index of a sample whose label it takes.

        The units of each block exchange their labels at random. A `seed` of None keeps them.
        """
        donors = np.empty(self.n_units, int)
        donors[self.units] = np.arange(len(self.units))
        if seed is not None:
            blocks, order = self.unit_blocks, np.random.default_rng(seed).permutation(self.n_units)
            order = order[np.argsort(blocks[order], kind="stable")]
            donors[np.argsort(blocks, kind="stable")] = donors[order]
        return donors[self.units]

    def iter_permutation_seeds(self, count: int, first_seed: int) -> Iterator[int]:
        """Yield up to `count` seeds for `permute_units`, which all give different partitions.

        A partition is a labelling regardless of the classes' names. Sampling without replacement,
        and without the true partition, makes the p-value exact (Phipson and Smyth, 2010). A design
        with few units yields all of its partitions, which may be fewer than `count`.
        """
        partitions = {_hash_partition(self.labels)}
        for seed in range(first_seed, first_seed + _MAX_ATTEMPT_RATIO * count):
            if (
                partition := _hash_partition(self.labels[self.permute_units(seed)])
            ) not in partitions:
                partitions.add(partition)
                yield seed
            if len(partitions) > count:
                return


def _hash_partition(labels: np.ndarray) -> int:
    """Return a hash of `labels` that does not change if the classes are renamed."""
    last_indices = np.empty(labels.max() + 1, int)
    last_indices[labels] = np.arange(len(labels))
    return hash(last_indices[labels].tobytes())


def encode_groups(groups: np.ndarray | None, n_samples: int) -> np.ndarray:
    """Return each sample's group, numbered from 0. If `groups` is None, each sample is a group."""
    return np.arange(n_samples) if groups is None else np.unique(groups, return_inverse=True)[1]
