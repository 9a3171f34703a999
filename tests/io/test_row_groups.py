"""Groups, duplicates, and the row hashes that detect duplicates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from user_files import assert_raises, join_messages, load_table, make_labelled_frame

from reproduce.io.dataset import hash_rows


def make_grouped_frame():
    return make_labelled_frame(120).assign(donor=[f"s{row % 30}" for row in range(120)])


def test_group_column_defines_groups_and_is_not_a_feature():
    data = load_table(make_grouped_frame(), group="donor")
    assert data.groups.tolist() == [row % 30 for row in range(120)]
    assert data.features == ("f0", "f1", "f2", "f3")
    assert "30 groups" in join_messages(data)
    assert data.digest == load_table(make_grouped_frame(), group="donor", drop=("donor",)).digest
    assert data.digest != load_table(make_grouped_frame(), drop=("donor",)).digest


def test_suspected_group_column_gets_a_hint():
    assert "'donor' may identify groups" in join_messages(load_table(make_grouped_frame()))
    # Each site has rows of every class, so the only message is about encoding.
    unrelated = load_table(make_labelled_frame(120).assign(site=[f"s{i % 20}" for i in range(120)]))
    assert len(unrelated.messages) == 1 and "'site' (20)" in unrelated.messages[0]


def test_duplicates_are_grouped_regardless_of_id_and_class():
    frame = pd.concat([make_labelled_frame(40)] * 4).assign(
        id=range(160), kind=np.repeat(list("abab"), 40)
    )
    frame.loc[0, "f0"] = np.nan
    data = load_table(frame)
    assert data.groups.tolist() == list(range(40)) * 4
    assert "160 rows have duplicates, which stay together" in join_messages(data)


def test_sparse_duplicates_are_grouped_but_empty_rows_are_not():
    text = "".join(f"{'ab'[i % 2]} {i % 7 + 1}:{i} 9:{i}\n" for i in range(1, 41)) * 2 + "a\n" * 40
    groups = load_table(text).groups
    assert groups[:40].tolist() == groups[40:80].tolist()
    assert len(set(groups)) == 80


def test_duplicates_merge_groups():
    frame = make_grouped_frame()
    frame.iloc[[1, 2], :4] = frame.iloc[[30, 31], :4].to_numpy()
    groups = load_table(frame, group="donor").groups
    assert set(frame["donor"][groups == groups[0]]) == {"s0", "s1", "s2"}
    assert len(set(groups)) == 28


def test_chance_duplicates_of_discrete_features_are_not_grouped():
    X = np.random.RandomState(0).randint(0, 3, (300, 5))
    data = load_table(pd.DataFrame(X, columns=list("abcde")).assign(kind=X[:, 0]))
    assert data.groups is None
    assert "chance explains" in join_messages(data)


def test_overlap_with_the_test_file_is_counted():
    test = pd.concat([make_grouped_frame()[:3], make_labelled_frame(9, seed=1).assign(donor="new")])
    messages = join_messages(load_table(make_grouped_frame(), test, group="donor"))
    assert "duplicates of training rows in 3 of its 12 rows" in messages
    assert "shares 3 groups" in messages
    disjoint = load_table(
        make_grouped_frame(), make_labelled_frame(9, seed=1).assign(donor="new"), group="donor"
    )
    assert disjoint.messages == load_table(make_grouped_frame(), group="donor").messages


def test_test_set_groups_come_from_the_group_column_and_duplicates():
    test = make_labelled_frame(12, seed=1)
    data = load_table(make_grouped_frame(), test.assign(donor=list("xyz") * 4), group="donor")
    assert data.test_groups.tolist() == [0, 1, 2] * 4
    assert (
        load_table(make_labelled_frame(40), pd.concat([test] * 2)).test_groups.tolist()
        == list(range(12)) * 2
    )
    ungrouped = load_table(make_grouped_frame(), test, group="donor")
    assert ungrouped.test_groups is None and ungrouped.digest != data.digest
    assert "count as independent" in join_messages(ungrouped)
    with assert_raises("the group is missing in 4 rows"):
        load_table(make_grouped_frame(), test.assign(donor=["x", "y", None] * 4), group="donor")


@pytest.mark.parametrize(
    ("group_ids", "message"),
    [(["a", "b", None], "the group is missing in 4 rows (4, 7, 10, 13)"), (["a"] * 3, "one group")],
)
def test_invalid_groups_are_rejected(group_ids, message):
    with assert_raises(message):
        load_table(make_labelled_frame(12).assign(donor=group_ids * 4), group="donor")


def test_digest_covers_categories_but_not_messages_or_nan_bits():
    data = load_table(make_grouped_frame().assign(f0=[np.nan, 1.5] * 60))
    assert replace(data, categories={"donor": ("a",)}).digest != data.digest
    other_nan = np.where(np.isnan(data.X_train), -np.nan, data.X_train)
    assert replace(data, messages=(), X_train=other_nan).digest == data.digest


def test_hashes_are_equal_exactly_for_equal_rows():
    X = np.random.RandomState(0).choice([0, 1, -1, 2, 0.5, np.nan], (30_000, 6))
    hashes = hash_rows(X)
    rows = np.unique(np.nan_to_num(X, nan=9), axis=0, return_inverse=True)[1].ravel()
    assert pd.factorize(hashes)[0].tolist() == pd.factorize(rows)[0].tolist()
    for equivalent in csr_matrix(X), np.asfortranarray(X), X.astype(">f4"), -(0 - X):
        assert np.array_equal(hash_rows(equivalent), hashes)


def test_hashes_never_change():
    hashes = hash_rows(np.array([[0, 0], [1, 2], [2, 1]], dtype=np.uint8))
    assert hashes.dtype == np.uint64
    assert hashes.tolist() == [0, 5537833016076376181, 13879648145227527313]
    assert hash_rows(np.empty((0, 2))).shape == hash_rows(csr_matrix((0, 2))).shape == (0,)


def test_improbable_duplicates_are_grouped_among_chance_duplicates():
    X = np.random.RandomState(0).randint(0, 2, (200, 3)).astype(float)
    X[:20, :1] = X[:20, 2:] = np.arange(20)[:, None] + 2.5
    X[20:40] = X[:20]
    groups = load_table(
        pd.DataFrame(X, columns=list("abc")).assign(kind=X[:, 1]), folds="random"
    ).groups
    assert groups[:20].tolist() == groups[20:40].tolist()
    assert len(set(groups[40:])) == 160
