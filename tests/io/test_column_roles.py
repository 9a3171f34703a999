"""The role inferred for each kind of column and label, and the messages that report it."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from user_files import (
    assert_raises,
    decode_labels,
    join_messages,
    load_new_rows,
    load_table,
    make_labelled_frame,
    write_file,
)

from reproduce.io.schema import Schema
from reproduce.preprocessing.encoder import ColumnEncoder

N_ROWS = 150
RNG = np.random.RandomState(1)
FEATURES = ("f0", "f1", "f2", "f3")


def repeat_values(*values):
    return [values[row % len(values)] for row in range(N_ROWS)]


def make_frame(values, name="extra"):
    return make_labelled_frame().assign(**{name: values})


def test_clean_table_has_no_messages():
    assert load_table(make_labelled_frame()).messages == ()


EXCLUDED_COLUMNS = {
    "counter": ("Id", np.arange(1, N_ROWS + 1), "numbers the rows"),
    "shuffled counter": ("n", RNG.permutation(N_ROWS), "numbers the rows"),
    "sampled index": ("n", RNG.permutation(3 * N_ROWS)[:N_ROWS], "numbers the rows"),
    "counter with a typo": ("sample", np.r_[1:70, 69, 71 : N_ROWS + 1], "numbers the rows"),
    "counter in tens": ("t", np.arange(N_ROWS) * 10, "numbers the rows"),
    "dates as numbers": (
        "t",
        pd.date_range("2023-01-01", periods=N_ROWS).strftime("%Y%m%d"),
        "dates",
    ),
    "one number": ("dose", repeat_values(2.5), "the same value"),
    "id with repeats": ("PatientID", RNG.randint(0, 400, N_ROWS) * 977, "named like an id"),
    "names": ("name", [f"Tree {i}, the elder" for i in range(N_ROWS)], "ids, names"),
    "tickets": (
        "t",
        [f"PC {i}" if i % 4 == 0 else 1000 + 7 * i for i in range(N_ROWS)],
        "ids, names",
    ),
    "ISO dates": ("day", repeat_values("2024-01-05", "2024-02-07 10:00"), "dates"),
    "other dates": ("day", repeat_values("5.1.2024", "1/5/24", "5 Jan 2024"), "dates"),
    "empty": ("note", repeat_values("", "NA", "?"), "no values"),
    "one word": ("site", repeat_values("Oslo"), "the same value"),
}


@pytest.mark.parametrize(
    ("name", "values", "reason"), EXCLUDED_COLUMNS.values(), ids=EXCLUDED_COLUMNS
)
def test_column_is_excluded_unless_kept(name, values, reason):
    data = load_table(make_frame(values, name))
    assert data.digest == load_table(make_labelled_frame()).digest
    assert join_messages(data).startswith(
        f"Left out {name!r}, because it"
    ) and reason in join_messages(data)
    if reason != "no values":
        assert load_table(make_frame(values, name), keep=(name,)).features == (*FEATURES, name)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("population", RNG.permutation(10**6)[:N_ROWS]),
        ("age", np.sort(RNG.randint(18, 90, N_ROWS))),
        ("income", np.cumsum(RNG.randint(1, 1000, N_ROWS))),
        ("dose", RNG.permutation(N_ROWS) * 5),
        ("cell number", RNG.randint(100, 900, N_ROWS)),
        ("acid", RNG.randint(0, 1000, N_ROWS)),
        ("depth", np.sort(RNG.rand(N_ROWS)).round(6)),
    ],
)
def test_measurements_are_not_inferred_as_ids(name, values):
    np.testing.assert_allclose(load_table(make_frame(values, name)).X_train[:, -1], values)


@pytest.mark.parametrize(
    "marker", ["", "?", "NA", "nan", " n/a ", "-", ".", "NULL", "none", "#N/A", "#DIV/0!"]
)
def test_missing_number(marker):
    data = load_table(make_frame(repeat_values(1.5, 2.5, marker)))
    np.testing.assert_array_equal(data.X_train[:, -1], repeat_values(1.5, 2.5, np.nan))
    assert "50 in 'extra'" in join_messages(data)


@pytest.mark.parametrize(
    ("values", "categories", "codes"),
    [
        (["low", "high", "none", "?"], ("high", "low", "none"), [1, 0, 2, np.nan]),
        ([True, False, None], ("False", "True"), [1, 0, np.nan]),
        (["Male", "male", " male", "female."], ("female.", "male"), [1, 1, 1, 0]),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa"), [0, 1, 2]),
        (["2", "3", "4", "5more"], ("2", "3", "4", "5more"), [0, 1, 2, 3]),
        (["<5", ">5"], ("<5", ">5"), [0, 1]),
        (["36 months", "60 months"], ("36 months", "60 months"), [0, 1]),
        (["10-19", "20-29"], ("10-19", "20-29"), [0, 1]),
        (["+", "-"], ("+", "-"), [0, 1]),
        (["x", ""], ("x",), [0, np.nan]),
    ],
)
def test_categories(values, categories, codes):
    frame = make_frame(repeat_values(*values))
    data = load_table(frame)
    assert data.categories == {"extra": categories}
    np.testing.assert_array_equal(data.X_train[:, -1], repeat_values(*codes))
    encoder = ColumnEncoder(data.schema)
    np.testing.assert_array_equal(encoder.transform(pd.read_csv(write_file(frame))), data.X_train)


def test_merged_spellings_are_reported_and_category_disables_merging():
    frame = make_frame(repeat_values("male", "male", "MALE", "f"))
    assert "Read 'MALE' as 'male'" in join_messages(load_table(frame))
    assert load_table(frame, category=("extra",)).categories == {"extra": ("MALE", "f", "male")}


def test_options_override_inferred_roles():
    assert load_table(make_frame(repeat_values(7, 30)), category=("extra",)).categories == {
        "extra": ("30", "7")
    }
    levels = make_frame(repeat_values(1, 2, "ND", -9))
    assert "extra" in load_table(levels).categories
    numbers = load_table(levels, missing=("nd", "-9.0")).X_train[:, -1]
    np.testing.assert_array_equal(numbers, repeat_values(1, 2, np.nan, np.nan))
    with assert_raises("'ND' is not a finite number"):
        load_table(levels, number=("extra",))
    assert (
        len(
            load_table(
                make_frame(repeat_values(0, 1, "NA", "x"), "kind"), missing=("0", "NA")
            ).classes
        )
        == 3
    )
    codes = make_frame(np.resize(np.arange(50) / 2, N_ROWS), "kind")
    assert len(load_table(codes, category=("kind",)).classes) == 50


@pytest.mark.parametrize(
    "values",
    [
        [0, 1] * 74 + [0, "oops"],
        [f"{i}.5" if i % 3 == 0 else "ND" for i in range(N_ROWS)],
        [f"{i}.5" if i % 2 else "<0.5" for i in range(N_ROWS)],
        [f"{i}.5 kg" for i in range(N_ROWS)],
        [f"${i},000" for i in range(N_ROWS)],
        [f"{i % 40}%" for i in range(N_ROWS)],
        repeat_values("1,000", "2,500", 500),
    ],
    ids=["stray word", "mostly one word", "limits", "units", "money", "per cent", "thousands"],
)
def test_invalid_numbers_are_never_inferred_as_categories(values):
    with assert_raises("column 'extra'"):
        load_table(make_frame(values))
    assert load_table(make_frame(values), drop=("extra",)).features == FEATURES


def test_categories_come_only_from_the_training_file():
    data = load_table(make_frame(repeat_values("a", "01")), make_frame(repeat_values(1, 2)))
    assert data.categories == {"extra": ("01", "a")}
    np.testing.assert_array_equal(data.X_test[:, -1], repeat_values(0, np.nan))
    assert "'2' in 'extra'" in join_messages(data)


@pytest.mark.parametrize(
    ("raw_labels", "expected"),
    [
        (["a", "b", ""], ["a", "b"]),
        (["a", "b", "?"], ["a", "b"]),
        (["1", "2", "NA"], ["1", "2"]),
        (["+", "-", "0"], ["+", "-", "0"]),
        (["!", "a", "?"], ["!", "a", "?"]),
        (["EU", "AS", "NA"], ["EU", "AS"]),
        (["mild", "severe", "None"], ["mild", "severe", "None"]),
        (["1.0", "1", "2.0"], ["1", "1", "2.0"]),
        (["1.1", "1.10", "01"], ["1.1", "1.10", "01"]),
    ],
)
def test_labels(raw_labels, expected):
    data = load_table(make_frame(repeat_values(*raw_labels), "kind"))
    assert decode_labels(data) == expected * 50
    assert len(data.X_train) == len(expected) * 50
    assert ("50 rows (4, 7, 10" in join_messages(data)) == (len(expected) == 2)


def test_ambiguous_classes_stay_separate_and_are_reported():
    frame = make_frame(repeat_values("ash", "ash", "Ash", "elm", "NA"), "kind")
    frame.loc[3, "kind"] = "yew"
    data = load_table(frame, keep=("kind",))
    assert data.classes == ("Ash", "NA", "ash", "elm", "yew")
    assert "'Ash' (30 rows) and 'ash' (60 rows)" in join_messages(data)
    assert "only one row: 'yew'" in join_messages(data)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (RNG.normal(size=3000).round(1), "look like a measurement"),
        (RNG.randint(0, 2000, 3000), "look like a measurement"),
        ([f"c{i % 1001}" for i in range(3000)], "1,001 classes are above the limit of 1,000"),
        ([f"c{i % 90}" for i in range(100)], "80 of 100 rows have a class of their own"),
    ],
)
def test_invalid_label_column_is_rejected(values, message):
    with assert_raises(message):
        load_table(make_labelled_frame(len(values)).assign(kind=values))


@pytest.mark.parametrize("classes", [range(50), range(0, 300, 10), [0.5, 1.0, 1.5]])
def test_numeric_classes_are_not_a_continuous_target(classes):
    assert len(load_table(make_frame(repeat_values(*classes), "kind")).classes) == len(classes)


ENCODER_FEATURES, ENCODER_CATEGORIES = (
    ("mass", "sex", "grade"),
    {"sex": ("f", "m"), "grade": ("01", "top")},
)
ENCODER = ColumnEncoder(Schema.from_features(ENCODER_FEATURES, ENCODER_CATEGORIES))


@pytest.mark.filterwarnings("ignore:Categories unseen")
def test_encoder_on_read_csv_output_matches_the_reader():
    text = "Grade,note,sex,mass\n01,a,m,?\n,b,None,2\n01,c,x,−3\n"
    expected = [[np.nan, 1, 0], [2, np.nan, np.nan], [-3, np.nan, 0]]
    frame = pd.read_csv(io.StringIO(text))
    np.testing.assert_array_equal(ENCODER.transform(frame), expected)
    np.testing.assert_array_equal(ENCODER.transform(frame.convert_dtypes()), expected)
    rows = load_new_rows(write_file(text), ENCODER_FEATURES, ENCODER_CATEGORIES)
    np.testing.assert_array_equal(rows.X, expected)


def test_encoder_matches_unnamed_columns_by_position():
    assert ENCODER.transform([[2, "m", "top"]]).tolist() == [[2, 1, 1]]
    assert ENCODER.transform(pd.DataFrame([[2, "m", "top"]])).tolist() == [[2, 1, 1]]
    assert ColumnEncoder(Schema.from_features(["a", "b"], {"b": ["f", "m"]})).transform(
        [[2, 1]]
    ).tolist() == [[2, 1]]
    subset_encoder = ColumnEncoder(Schema.from_features(["x1", "x3"], {}))
    for rows in [[4, 6]], [[4, 5, 6]]:
        assert subset_encoder.transform(csr_matrix(rows)).toarray().tolist() == [[4, 6]]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"mass": [1], "sex": ["m"]}), "lacks the training data's 'grade'"),
        ([["heavy", "m", "top"]], "'heavy' is not a finite number"),
        ([[1, "m"]], "X has 2 columns, but the model takes 3"),
        ([[1, 0, 1]], "could be categories or their indices"),
        ([1, "m", "top"], "two dimensions"),
    ],
)
def test_encoder_error_names_the_cause(X, message):
    with pytest.raises(ValueError, match=message):
        ENCODER.transform(X)
