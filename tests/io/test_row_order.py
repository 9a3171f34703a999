"""Only rows that depend on their neighbours get folds of contiguous blocks."""

import numpy as np
import pandas as pd
import pytest
from user_files import join_messages, load_table

from reproduce.model_selection.splitters import assign_folds
from reproduce.model_selection.task import FoldAssignment


def make_noise(n_rows, n_columns=6, seed=0):
    X = np.random.RandomState(seed).normal(size=(n_rows, n_columns))
    return pd.DataFrame(X).add_prefix("f").assign(kind=np.arange(n_rows) % 2)


def make_grouped_frame(count, size):
    frame = make_noise(count).loc[np.arange(count).repeat(size)]
    frame.iloc[:, :6] += 0.1 * make_noise(count * size, seed=1).iloc[:, :6].to_numpy()
    return frame


def get_fold_indices(data):
    return assign_folds(data, FoldAssignment(dataset="", digest="", seed=0))


@pytest.mark.parametrize(
    ("count", "size", "max_split_fraction"), [(20, 6, 0), (50, 4, 0), (8, 15, 0), (6, 40, 0.12)]
)
def test_undeclared_groups_stay_in_one_fold(count, size, max_split_fraction):
    data = load_table(make_grouped_frame(count, size))
    assert data.has_contiguous_groups and "--folds random" in join_messages(data)
    folds_by_group = get_fold_indices(data).reshape(count, size)
    assert (
        np.mean(folds_by_group != np.median(folds_by_group, axis=1, keepdims=True))
        <= max_split_fraction
    )


def test_each_fold_of_a_time_series_is_one_period_of_each_class():
    frame = make_noise(400).cumsum().assign(kind=np.arange(400) // 25 % 2)
    fold_indices = get_fold_indices(load_table(frame))
    for kind in 0, 1:
        class_folds = fold_indices[frame.kind == kind]
        assert (np.diff(class_folds) >= 0).all() and np.bincount(class_folds).min() > 10


@pytest.mark.parametrize("seed", range(25))
def test_rows_in_random_order_keep_their_random_folds(seed):
    rng = np.random.RandomState(seed)
    n_rows, n_classes = rng.choice([12, 30, 100, 600]), rng.choice([2, 4])
    frame = make_noise(n_rows, rng.choice([1, 3, 50]), seed).assign(
        kind=np.arange(n_rows) % n_classes
    )
    assert not load_table(frame.round(rng.choice([0, 3]))).has_contiguous_groups


def test_sorting_by_a_feature_is_not_dependence():
    assert load_table(make_noise(300).sort_values("f0")).groups is None
    assert (
        load_table(
            make_noise(300, 3).assign(year=np.arange(300) // 100, site=np.arange(300) // 150)
        ).groups
        is None
    )


@pytest.mark.parametrize("seed", range(8))
def test_sorting_by_a_feature_that_others_follow_is_not_dependence(seed):
    frame = make_noise([80, 240][seed % 2], 5, seed)
    for power, name in enumerate(["f1", "f2", "f3", "f4"]):
        frame[name] = frame.f0 ** (1 + power * (seed % 4 == 3) % 2) + 0.15 * frame[name]
    frame = frame.assign(kind=frame.f0.abs() > 0.7).round(2)
    keys = ["kind", "f0"] if seed % 3 else "f0"
    assert load_table(frame.sort_values(keys, ascending=seed < 4)).groups is None


@pytest.mark.parametrize("seed", range(5))
def test_dependent_rows_keep_their_blocks_beside_a_sorted_feature(seed):
    time = np.sort(np.random.RandomState(seed).rand(240))
    series = make_noise(240, seed=seed).cumsum().assign(kind=np.arange(240) // 20 % 2)
    for frame in series, make_grouped_frame(40, 6):
        assert load_table(frame.assign(time=time)).has_contiguous_groups


def test_options_override_the_inference():
    frame = make_grouped_frame(20, 6)
    assert load_table(frame, folds="random").groups is None
    assert not load_table(frame.assign(donor=frame.index), group="donor").has_contiguous_groups
    assert load_table(make_noise(100), folds="consecutive").has_contiguous_groups


def test_replicates_are_grouped_unless_the_features_are_discrete():
    frame = pd.concat([make_noise(60).assign(replicate=number) for number in (1, 2, 3)])
    data = load_table(frame)
    assert data.groups.tolist() == list(
        range(60)
    ) * 3 and "except for 'replicate'" in join_messages(data)
    binary = (make_noise(300, 12) > 0).astype(int).assign(kind=np.arange(300) % 2)
    data = load_table(binary)
    assert len(set(data.groups)) == len(np.unique(data.X_train, axis=0))
    assert len(data.messages) == 1 and data.messages[0].startswith("28 rows")
