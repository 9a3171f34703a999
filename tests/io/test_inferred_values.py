"""Sentinel values, lists of options and record numbers, and the tables that have none of them."""

import warnings

import msgspec
import numpy as np
import pandas as pd
import pytest
from user_files import join_messages, load_table, make_labelled_frame, write_file

from reproduce.errors import ReproduceWarning
from reproduce.io.new_rows import read_new_rows
from reproduce.io.schema import Schema
from reproduce.options import FileOptions
from reproduce.preprocessing.encoder import ColumnEncoder

FRAME = make_labelled_frame()
FEATURES = ("f0", "f1", "f2", "f3")


def make_frame(X):
    return pd.DataFrame(X).add_prefix("f").assign(kind=np.arange(len(X)) % 2)


def read_rows(frame, schema):
    return read_new_rows(write_file(frame, "new.csv"), schema, FileOptions())


@pytest.mark.parametrize(
    ("sentinel", "fraction", "row_count"),
    [(0, 0.2, 80), (0, 0.2, 16), (0, 0.04, 100), (-9999, 0.002, 100), (99, 0.1, 40), (-1, 0.5, 60)],
)
def test_sentinel_is_a_missing_value(sentinel, fraction, row_count):
    rng = np.random.RandomState(row_count)
    X = rng.normal(25, 1, (row_count, 20)).round(3)
    is_missing = rng.rand(*X.shape) < fraction
    raw, expected = np.where(is_missing, sentinel, X), np.where(is_missing, np.nan, X)
    data = load_table(make_frame(raw), make_frame(raw))
    encoded = ColumnEncoder(data.schema).transform(raw)
    for matrix in data.X_train, data.X_test, encoded, read_rows(make_frame(raw), data.schema).X:
        np.testing.assert_array_equal(matrix, expected)
    assert f"Read {sentinel} as a missing value" in join_messages(data)
    np.testing.assert_array_equal(load_table(make_frame(raw), missing=("",)).X_train, raw)
    np.testing.assert_array_equal(
        load_table(make_frame(raw), number=("f0",)).X_train.T[0], raw.T[0]
    )


def test_sentinel_is_a_value_in_a_column_whose_range_includes_it():
    frame = FRAME.assign(rating=np.resize([1, 2, 3, 4, 5, 99, -9], 150), age=np.arange(150) % 100)
    X = load_table(frame, keep=("age",)).X_train
    assert (np.nanmin(X[:, 4]), np.nanmax(X[:, 4]), X[99, 5]) == (1, 5, 99)


@pytest.mark.parametrize("seed", range(5))
def test_counts_have_no_sentinels(seed):
    rng = np.random.RandomState(seed)
    X = rng.negative_binomial(0.1, 0.05, (40, 300))
    X[0, 0], X[1:, 0] = 99, rng.poisson(2, 39)
    data = load_table(make_frame(X))
    assert not np.isnan(data.X_train).any() and "99" not in join_messages(data)


def test_recurring_maximum_among_heavy_tails_is_a_value():
    X = np.random.RandomState(0).pareto(0.8, (200, 30)).round(2)
    X[:3, 0] = round(3 * X[:, 0].max())
    assert not np.isnan(load_table(make_frame(X)).X_train).any()


def test_recurring_fraction_is_a_value():
    frame = FRAME.assign(f0=[100 / 3] * 9 + list(FRAME.f0[9:]))
    assert not np.isnan(load_table(frame).X_train).any()


def test_unseen_sentinel_in_new_rows_is_missing_and_named():
    schema, new = load_table(FRAME).schema, FRAME.copy()
    new.loc[2, "f1"] = -9999
    rows = read_rows(new, schema)
    assert np.argwhere(np.isnan(rows.X)).tolist() == [[2, 1]]
    assert "Read -9999 as a missing value in 'f1', row 4." in rows.notes
    stored = msgspec.to_builtins(schema)
    del stored["masks_unseen_sentinels"]  # as earlier versions stored it
    rows = read_rows(new, msgspec.convert(stored, Schema))
    assert rows.X[2, 1] == -9999 and "--missing=-9999" in join_messages(rows)


@pytest.mark.parametrize(("column", "value"), [("f0", 4000), ("f1", np.nan), ("sex", "x")])
def test_encoder_warns_of_one_anomalous_row(column, value):
    frame = FRAME.assign(sex=np.resize(["f", "m"], 150), dose=np.resize([1, 2, np.nan], 150))
    encoder = ColumnEncoder(load_table(frame).schema)
    with warnings.catch_warnings(action="error"):
        encoder.transform(frame)
    frame.loc[7, column] = value
    with pytest.warns(ReproduceWarning, match=f"row 7: '{column}'|'{column}', row 7"):
        encoder.transform(frame)


def test_encoder_has_the_names_of_its_features():
    encoder = ColumnEncoder(load_table(FRAME).schema)
    assert (tuple(encoder.feature_names_in_), encoder.n_features_in_) == (FEATURES, 4)


@pytest.mark.parametrize(
    ("max_choices", "order", "separator"),
    [(2, sorted, ","), (2, list, ","), (3, sorted, ","), (2, sorted, ";")],
)
def test_lists_of_options_are_categories(max_choices, order, separator):
    rng = np.random.RandomState(max_choices)
    choices = [order(rng.permutation(5)[: rng.randint(max_choices) + 1] + 1) for _ in range(150)]
    frame = FRAME.assign(sources=[",".join(map(str, codes)) for codes in choices])
    options = {"index": False, "sep": separator, "decimal": "," if separator == ";" else "."}
    data = load_table(frame.to_csv(**options), frame[:4].to_csv(**options))
    categories = data.categories["sources"]
    assert [categories[int(code)] for code in data.X_train[:, 4]] == list(frame.sources)
    np.testing.assert_array_equal(data.X_train[:, :4], FRAME.iloc[:, :4])
    np.testing.assert_array_equal(data.X_test, data.X_train[:4])


@pytest.mark.parametrize(
    ("low", "high", "step"), [(1, 5, 0.5), (1, 4, 0.25), (1, 3, 0.1), (10, 20, 0.1)]
)
def test_decimal_commas_are_not_lists(low, high, step):
    values = np.random.RandomState(0).choice(np.arange(low, high, step).round(2), 150)
    frame = FRAME[["kind"]].assign(dose=[f"{value:g}".replace(".", ",") for value in values])
    np.testing.assert_array_equal(load_table(frame).X_train[:, 0], values)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(["hospid", "recno", "Case number"])))
def test_record_number_issued_by_class_is_excluded(seed, name):
    rng = np.random.RandomState(seed)
    numbers = rng.randint(600, 700, 150) + 100 * (np.arange(150) % 3)
    numbers[:seed] = 850  # late entries
    frame = FRAME.assign(**{name: numbers})
    assert load_table(frame).features == FEATURES
    assert load_table(frame, keep=(name,)).features == (*FEATURES, name)
    assert load_table(frame.T.to_csv(), transpose=True).features == (*FEATURES, name)
    data = load_table(FRAME.assign(code=numbers))
    assert data.features[-1] == "code" and "'code' alone separates" in join_messages(data)
    lipid = rng.normal(500, 60, 150).round() + 100 * (np.arange(150) % 3)
    assert load_table(FRAME.assign(lipid=lipid)).messages == ()
