"""Far values, lists of options and record numbers, and the tables that have none of them."""

import warnings

import numpy as np
import pandas as pd
import pytest
from user_files import assert_raises, join_messages, load_table, make_labelled_frame, write_file

from reproduce.errors import ReproduceWarning
from reproduce.io.new_rows import read_new_rows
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
def test_far_value_is_kept_unless_it_is_declared_missing(sentinel, fraction, row_count):
    rng = np.random.RandomState(row_count)
    X = rng.normal(25, 1, (row_count, 20)).round(3)
    is_sentinel = rng.rand(*X.shape) < fraction
    raw = np.where(is_sentinel, sentinel, X)
    for missing, expected in ((), raw), ((str(sentinel),), np.where(is_sentinel, np.nan, X)):
        data = load_table(make_frame(raw), make_frame(raw), missing=missing)
        encoded = ColumnEncoder(data.schema).transform(raw)
        for matrix in data.X_train, data.X_test, encoded, read_rows(make_frame(raw), data.schema).X:
            np.testing.assert_array_equal(matrix, expected)


def test_marker_that_is_zero_in_every_control_is_no_shift_in_new_controls():
    frame = FRAME.assign(titre=np.where(FRAME.kind == "ash", 0, 70 + FRAME.f0))
    rows = read_rows(frame[frame.kind == "ash"], load_table(frame).schema)
    assert rows.warnings == [] and (rows.X[:, 4] == 0).all()


def test_far_value_in_new_rows_is_kept():
    new = FRAME.copy()
    new.loc[2, "f1"] = -9999
    rows = read_rows(new, load_table(FRAME).schema)
    assert rows.X[2, 1] == -9999


@pytest.mark.parametrize("marker", ["-Inf", "Inf", "-infinity"])
def test_infinity_can_be_declared_missing(marker):
    frame = FRAME.assign(f0=[marker, *FRAME.f0[1:]])
    X = load_table(frame, missing=(marker,)).X_train
    np.testing.assert_array_equal(X[:, 0], [np.nan, *FRAME.f0[1:]])
    with assert_raises("'oops' is not a finite number"):
        load_table(frame.assign(f1=["oops", *FRAME.f1[1:]]), missing=(marker,))


@pytest.mark.parametrize(("column", "value"), [("f1", np.nan), ("sex", "x")])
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
