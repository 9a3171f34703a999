"""Excel, Parquet, ARFF, LVQ_PAK and svmlight."""

import gzip
import io
import re
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from user_files import (
    assert_raises,
    decode_labels,
    join_messages,
    load_new_rows,
    load_table,
    make_labelled_frame,
    write_file,
)


@pytest.fixture
def mixed_frame():
    frame = make_labelled_frame(30).assign(
        colour=["red", "dark, blé", None] * 10,
        ripe=[True, False] * 15,
        day=pd.date_range("2024-01-01", periods=30),
        kind=[1.0, 2.0, 2.0, 1.0, np.nan] * 6,
    )
    frame.loc[2, "f1"] = np.nan
    return frame


def make_workbook(sheets, **options):
    pytest.importorskip("openpyxl")
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, **options)
    return content.getvalue()


def make_parquet(frame):
    pytest.importorskip("pyarrow")
    return frame.to_parquet()


@pytest.mark.parametrize(
    "save",
    [
        lambda frame: make_workbook({"data": frame}),
        lambda frame: make_workbook({"data": frame}, startrow=2, startcol=1),
        lambda frame: make_workbook({"about": pd.DataFrame({"kind": ["the tree"]}), "data": frame}),
        make_parquet,
        lambda frame: make_parquet(frame.convert_dtypes().astype({"colour": "category"})),
        lambda frame: make_parquet(frame.set_index("f0")),
        lambda frame: gzip.compress(make_parquet(frame)),
    ],
    ids=["xlsx", "offset", "later sheet", "parquet", "nullable", "index", "gzipped"],
)
def test_typed_file_equals_its_csv(save, mixed_frame):
    expected = load_table(mixed_frame.astype({"kind": "Int64"}))
    content = save(mixed_frame)
    data = load_table(content)
    assert data.features == ("f0", "f1", "f2", "f3", "colour", "ripe")
    assert data.classes == ("1", "2")
    assert data.digest == expected.digest
    rows = load_new_rows(write_file(content), data.features, data.categories)
    np.testing.assert_array_equal(rows.X[mixed_frame["kind"].notna()], data.X_train)
    assert rows.passthrough_columns["kind"][:5] == ["1", "2", "2", "1", ""]


def test_excel_rows_keep_their_numbers_and_the_sheet_is_named():
    frame = make_labelled_frame(12).astype({"f0": object})
    assert "Read the sheet 'a' of" in join_messages(
        load_table(make_workbook({"a": frame, "b": frame}))
    )
    frame.loc[3, "f0"] = "tall"
    with assert_raises("column 'f0', row 7: 'tall'"):
        load_table(make_workbook({"a": frame}, startrow=2))


def test_data_sheet_is_selected_after_a_codebook_or_by_name():
    frame = make_labelled_frame(30)
    codebook = pd.DataFrame({"variable": frame.columns, "meaning": "what it says"})
    book = make_workbook({"codebook": codebook, "data": frame, "later": frame[:12]})
    assert load_table(book).digest == load_table(frame).digest
    assert len(load_table(book, sheet="Later").y_train) == 12
    with assert_raises("no sheet 'x'. It has 'codebook', 'data'"):
        load_table(book, sheet="x")


def test_error_cell_is_missing_and_uncalculated_formulas_are_rejected():
    frame = make_labelled_frame(30).astype({"f0": object})
    frame.loc[3, "f0"] = "#N/A"
    assert np.isnan(load_table(make_workbook({"a": frame})).X_train).sum() == 1
    formulas = make_workbook({"a": frame.assign(f0="=1+1")})
    zeros = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(formulas)) as old, zipfile.ZipFile(zeros, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>0</v>", old.read(name)))
    for content in formulas, zeros.getvalue():
        with assert_raises("never to have been calculated"):
            load_table(content)


def test_declared_types_override_inference():
    frame = make_labelled_frame(30).assign(
        site=pd.Categorical([7, 30, 9] * 10), code=["01", "02"] * 15
    )
    assert load_table(make_parquet(frame)).categories == {
        "site": ("30", "7", "9"),
        "code": ("01", "02"),
    }
    assert "code" not in load_table(make_parquet(frame), number=("code",)).categories
    attributes = (
        "@attribute a real\n@attribute b string\n@attribute c date yyyy\n@attribute kind {x,y}"
    )
    data = load_table(f"@relation r\n{attributes}\n@data\n" + "1,10,2020,x\n2,20,2021,y\n" * 2)
    assert (data.features, data.categories) == (("a", "b"), {"b": ("10", "20")})


def test_arff_with_comments_both_quotes_and_weights():
    head = "@relation r\n@attribute a real\n@attribute kind {ash,'e lm'}\n@data\n"
    data = load_table(head + '1,ash % checked\n2,"ash"\n3,\'e lm\', {2}\n4,"e lm"\n')
    assert decode_labels(data) == ["ash", "ash", "e lm", "e lm"] and "weights" in join_messages(
        data
    )


def test_parquet_list_column_is_excluded():
    frame = make_labelled_frame(30)
    assert (
        load_table(make_parquet(frame.assign(tags=[[i, 1] for i in range(30)]))).digest
        == load_table(frame).digest
    )


@pytest.mark.parametrize(
    ("signature", "library", "extra"),
    [(b"PK\x03\x04", "openpyxl", "excel"), (b"PAR1", "pyarrow", "parquet")],
)
def test_corrupt_file_or_missing_library_is_reported(signature, library, extra, monkeypatch):
    pytest.importorskip(library)
    content = (
        make_workbook({"a": make_labelled_frame()}).replace(b"xl/workbook", b"xl/nonsense")
        if extra == "excel"
        else signature
    )
    with assert_raises(f"cannot be read as {extra.title()}"):
        load_table(content)
    monkeypatch.setitem(sys.modules, library, None)
    with assert_raises(f"needs {library}. Install it, or reproduce with its `{extra}` extra"):
        load_table(content)


def test_xls_is_rejected():
    with assert_raises("Save it as plain .xlsx"):
        load_table(b"\xd0\xcf\x11\xe0" + bytes(50))


def test_arff_equals_its_csv():
    frame = make_labelled_frame()
    head = "% Trees\n" * 150 + "@RELATION trees\n"
    head += "".join(f"@ATTRIBUTE f{i} NUMERIC\n" for i in range(4))
    text = head + "@ATTRIBUTE kind {ash,elm,oak}\n@DATA\n" + frame.to_csv(header=False, index=False)
    assert load_table(text).digest == load_table(frame).digest


ARFF = """@relation r
@attribute 'leaf width' real
@attribute grade{1,2,3}
% @attribute gone real
@attribute note string
@attribute kind {'é, a', b}
@data
1.5, 3, 'it\\'s', 'é, a'
% a comment

?, 1, x, b
2, ?, x, b
4, 1, x, ?
"""


def test_arff_with_quotes_missing_values_and_numeric_categories():
    data = load_table(ARFF)
    assert data.features == ("leaf width", "grade", "note")
    assert data.categories == {"grade": ("1", "3"), "note": ("it's", "x")}
    np.testing.assert_array_equal(data.X_train, [[1.5, 1, 0], [np.nan, 0, 1], [2, np.nan, 1]])
    assert decode_labels(data) == ["é, a", "b", "b"]
    assert "row 13" in join_messages(data)


@pytest.mark.parametrize("first_line", ["2", "2 lvq", "2 hexa 3 3 bubble"])
def test_lvq_pak(first_line):
    text = f"# about\n{first_line}\n# more\n1.5 2 # weight=2\n\n3\tx 01 fixed=1,2 weight=1\n"
    data = load_table(text, text, label=None)
    np.testing.assert_array_equal(data.X_train, [[1.5, 2], [3, np.nan]])
    assert decode_labels(data) == ["#", "01"]
    assert "Ignored the weight= fields" in join_messages(data)
    assert load_table(text, text, label=None, drop=("x2",)).X_test.tolist() == [[1.5], [3]]


def test_svmlight_stays_sparse_with_a_feature_per_used_index():
    train = "# about\n-1\n+1 qid:3 99999999999:2.5 0:1 # note\n"
    data = load_table(train, "-1 7:4 99999999999:7\n", label=None)
    assert data.features == ("x0", "x99999999999")
    assert data.X_train.format == data.X_test.format == "csr"
    assert data.X_train.toarray().tolist() == [[0, 0], [1, 2.5]]
    assert data.X_test.toarray().tolist() == [[0, 7]]
    assert "unseen in training: x7" in join_messages(data)


def test_svmlight_labels_are_numbers_where_they_can_be():
    data = load_table("+1 1:1\n1 1:2\n-1 1:3\n1.0 1:4\nspam 1:5\n", label=None)
    assert decode_labels(data) == ["1", "1", "-1", "1", "spam"]
    assert data.X_test.shape == (0, 1)


@pytest.mark.parametrize("drop", ["x5", "5"])
def test_svmlight_drop(drop):
    assert load_table("a 2:1 5:1\na 9:1\nb 5:2\n", label=None, drop=(drop,)).features == (
        "x2",
        "x9",
    )


@pytest.mark.parametrize(
    ("features", "expected"),
    [(["x1", "x2", "x3"], [0, 5, 0]), (["x2", "x40"], [5, 0]), (["a", "b"], [0, 5])],
)
def test_new_sparse_rows(features, expected):
    rows = load_new_rows(write_file("+1 2:5 8:1\n-1\n"), features, {})
    assert rows.X.toarray().tolist() == [expected, [0] * len(expected)]
    assert rows.passthrough_columns == {"label": ["+1", "-1"]}
    assert "unseen in training: x8" in join_messages(rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2\n1 2 a\n1 y b\n1 3 a\n", "column 'x2', row 3: 'y' is not a finite number"),
        ("2\n1 2 a\n1 2 3 b\n", "row 3: 4 entries"),
        ("a 1:1\nb 1:nan\n", "row 2: 'nan' is not a finite number"),
        ("a 1:1\nb 1:1 7\n", "row 2: '7' is not index:value"),
        ("a 1:1\nb 1:1 1:2\n", "index 1 occurs twice"),
        ("a 1:1\nb " + "9" * 19 + ":1\n", "over 18 digits"),
        (ARFF.partition("@data")[0], "without @data"),
        (ARFF.partition("@data")[0] + "@data\n", "no rows of data"),
        (ARFF.partition("@data")[0] + "@data\n{0 1}\n", "sparse ARFF"),
        (ARFF + "1, 2, x, b, 5\n", "row 14: there are not 4 values"),
        (ARFF + "1, 2, x, c\n", "row 14: 'c' is not among the values that are declared for 'kind'"),
    ],
)
def test_invalid_file_error_names_the_cause(text, message):
    with assert_raises(message):
        load_table(text)
