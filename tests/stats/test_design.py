"""The experimental units of each kind of design, and the permutations that it allows."""

import numpy as np
import pytest

from reproduce.stats.design import StudyDesign


def make_design(labels, groups):
    return StudyDesign(np.array(list(labels), int), np.array(list(groups), int))


@pytest.mark.parametrize(
    ("labels", "groups", "n_units", "scheme", "expected"),
    [
        ("001", "012", 3, "samples", {"001", "010", "100"}),
        ("01010", "01012", 3, "groups", {"01010", "10100", "00001"}),
        ("0110", "0101", 4, "within groups", {"0110", "1100", "0011", "1001"}),
        ("00111", "00000", 2, "within groups", {"00111", "11000"}),  # replicates move together
        ("0111", "0012", 4, "within groups", {"0111", "1011"}),
        ("01001", "00112", 4, "between and within groups", {"01001", "10001", "01110", "10110"}),
    ],
)
def test_permutations_are_those_that_the_groups_allow(labels, groups, n_units, scheme, expected):
    design = make_design(labels, groups)
    assert (design.n_units, design.scheme) == (n_units, scheme)
    assert {
        "".join(map(str, design.labels[design.permute_units(seed)])) for seed in range(60)
    } == expected


def test_few_units_give_every_other_partition_once():
    design = make_design("000111", "012345")
    labellings = [
        design.labels[design.permute_units(seed)] for seed in design.iter_permutation_seeds(99, 0)
    ]
    partitions = {tuple(labels ^ labels[0]) for labels in labellings}
    assert len(labellings) == len(partitions) == 9 and tuple(design.labels) not in partitions


def test_many_units_give_the_requested_number_of_permutations():
    assert len(list(StudyDesign(np.arange(40) % 2).iter_permutation_seeds(99, 0))) == 99


def test_class_with_one_unit_is_not_testable():
    assert make_design("001122", "012344").is_testable.tolist() == [True, True, False]
