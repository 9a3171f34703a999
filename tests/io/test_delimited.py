"""Delimited text: every dialect gives the same table, or an error that names the cause."""

import gzip

import numpy as np
import pytest
from user_files import (
    assert_raises,
    decode_labels,
    join_messages,
    load_new_rows,
    load_table,
    write_file,
)

from reproduce.io.loading import load_user_data
from reproduce.io.new_rows import read_new_rows
from reproduce.options import FileOptions, TableOptions

HEADER = "width,mass,kind\n"
BODY = "1.5,20,N\n-2.25,31,01\n3,42.5,None\n4.75,53,N\n"
CLEAN = HEADER + BODY
X = [[1.5, 20], [-2.25, 31], [3, 42.5], [4.75, 53]]
LABELS = ["N", "01", "None", "N"]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def format_lines(template, text=CLEAN):
    return "".join(template.format(*line.split(",")) + "\n" for line in text.splitlines())


DIALECTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": format_lines("{:>8} {:>8} {:<8}"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": format_lines('"{}","{}","{}"').replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "blank rows of tabs": CLEAN.replace(",", "\t").replace("\n", "\n\t\t\n"),
    "title": "My wines\n\n" + CLEAN,
    "title with a comma": "My wines, 2024\n" + CLEAN,
    "padded title": "My wines,,\nYear,2024,\n,,\n" + CLEAN,
    "title over two lines": '"My\nwines",,\n' + CLEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "padded cells": format_lines(' {} , {}\xa0, "{}" '),
    "empty columns": format_lines(",{},,{},{},,"),
    "trailing separators": HEADER + format_lines("{},{},{},", BODY),
    "label first": format_lines("{2},{0},{1}"),
    "minus sign": CLEAN.replace("-", "−"),
    "spaces and decimal commas": EUROPEAN.replace(";", " "),
    "title and spaces after separators": "My wines 2024\n" + CLEAN.replace(",", "; "),
    "footnote": format_lines("{2},{0},{1}") + "Source: our own\n",
    "exponents": CLEAN.replace("20", "+2.0E+01"),
}


@pytest.mark.parametrize("text", DIALECTS.values(), ids=DIALECTS)
@pytest.mark.parametrize("by_position", [False, True])
def test_every_dialect_gives_the_clean_table(text, by_position):
    position = "1" if text.startswith("kind") else "5" if text.startswith(",") else "3"
    data = load_table(text, text, label=position if by_position else " KIND ")
    assert data.X_train.tolist() == data.X_test.tolist() == X
    assert decode_labels(data) == LABELS
    assert data.features == ("width", "mass")
    assert data.digest == load_table(CLEAN, CLEAN).digest


@pytest.mark.parametrize("text", [BODY, "My wines\n" + BODY, EUROPEAN.partition("\n")[2]])
def test_no_header(text):
    data = load_table(text, CLEAN, label="3")
    assert data.X_train.tolist() == data.X_test.tolist() == X
    assert data.features == ("x1", "x2")


@pytest.mark.parametrize("test", [format_lines("{2};{1};{0}").replace("mass", "Mass"), BODY])
def test_test_file_in_another_order_or_without_header(test):
    data = load_table(CLEAN, test)
    assert data.X_test.tolist() == X
    assert decode_labels(data, "y_test") == LABELS


def test_numeric_header_is_detected_by_the_label_name():
    assert load_table("0,1,kind\n" + BODY).features == ("0", "1")


@pytest.mark.parametrize("drop", ["ID", "1"])
def test_dropped_column_may_hold_anything_and_be_absent_from_the_test_file(drop):
    train = "id," + HEADER + format_lines('"a, b",{},{},{}', BODY)
    assert (
        load_table(train, CLEAN, drop=(drop,)).digest
        == load_table(train, train, drop=(drop,)).digest
    )
    assert load_table(train, CLEAN, drop=(drop,)).X_train.tolist() == X


def test_labels_that_look_alike_are_one_class():
    data = load_table(HEADER + "1,2,a é\n3,4,a\xa0e\u0301\n5,6,A é\n")
    assert data.classes == ("A é", "a é")


def test_numeric_header_is_ambiguous_with_a_positional_label():
    rows = "".join(f"{i % 7}.5,{i % 5},{i % 3},{i % 4},{'ab'[i % 2]}\n" for i in range(30))
    for header in "400,410,420,430,kind\n", "7157,672,1956,348,kind\n":
        with assert_raises("row 1 could be a header or data"):
            load_table(header + rows, label="5")
        assert len(load_table(header + rows, label="5", header=1).y_train) == 30
        assert len(load_table(header + rows, label="5", header=0).y_train) == 31
        assert (
            load_table(header + rows).X_train.tolist()
            == load_table(rows, label="5").X_train.tolist()
        )


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
@pytest.mark.parametrize("corner", [[], ['""']], ids=["write.table", "write.csv"])
def test_row_names_from_r_or_pandas(separator, corner):
    rows = [[*corner, *HEADER.strip().split(",")]]
    rows += [[f'"{i + 1}"', *line.split(",")] for i, line in enumerate(BODY.splitlines())]
    data = load_table("".join(separator.join(row) + "\n" for row in rows))
    assert data.digest == load_table(CLEAN).digest
    assert "'column 1', because it names the rows" in join_messages(data)


@pytest.mark.parametrize("label", ["kind", "3"])
@pytest.mark.parametrize("title", ["", "Mushrooms\nFound,2024\n\n"])
def test_table_of_text_only(label, title):
    body = "red,tall,a\nblue,tall,b\nred,short,b\nblue,short,a\n"
    data = load_table(title + "cap,stem,kind\n" + body, label=label)
    assert data.categories == {"cap": ("blue", "red"), "stem": ("short", "tall")}
    assert data.X_train.tolist() == [[1, 1], [0, 1], [1, 0], [0, 0]]
    assert load_table(body, label="3").X_train.tolist() == data.X_train.tolist()


@pytest.mark.parametrize("separator", [";", "\t", "|", " "])
@pytest.mark.parametrize("kinds", ["a b", "1.0 2.0"])
def test_one_column_of_decimal_commas(separator, kinds):
    rows = "".join(f"-1,5;{kind};1.1\n2,25;{kind};1.2\n" for kind in kinds.split())
    text = ("mass;kind;version\n" + rows).replace(";", separator)
    data = load_table(text, text, drop=("version",))
    assert data.X_train.tolist() == data.X_test.tolist() == [[-1.5], [2.25]] * 2


def test_names_with_colons_are_not_svmlight():
    assert load_table("kind\t16:0\t18:1\n" + "a\t1.5\t2\nb\t2.5\t3\n" * 2).features == (
        "16:0",
        "18:1",
    )


def test_options_override_the_inferred_layout():
    assert load_table(CLEAN.replace(",", "^"), separator="^").digest == load_table(CLEAN).digest
    assert load_table("a;kind\n467;x\n1,630;y\n1;x\n", decimal=",").X_train[1, 0] == 1.63
    assert load_table("1,2,3\n" + CLEAN, label="3", header=2).digest == load_table(CLEAN).digest
    assert len(load_table('a,note,kind\n1,"one,\ntwo",x\n2,three,y\n3,four,x\n').y_train) == 3


def test_other_separators_inside_words():
    data = load_table("tags,kind\n" + "x|y,a\nx|z,b\nx;y z|w,a\n" * 3)
    assert data.categories == {"tags": ("x;y z|w", "x|y", "x|z")}


def test_without_a_test_file_all_rows_train():
    data = load_table(CLEAN)
    assert data.X_train.tolist() == X
    assert (data.X_test.shape, data.y_test.shape) == ((0, 2), (0,))
    assert (data.categories, data.groups) == ({}, None)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_encoding(encoding):
    text = CLEAN.replace("None", "é")
    content = text.encode(encoding)
    assert (
        load_table(content, encoding=encoding.removesuffix("-sig")).digest
        == load_table(text).digest
    )
    rows = load_new_rows(write_file(content), ["mass"], {}, encoding)
    assert rows.passthrough_columns["kind"][2] == "é"


def test_gzip():
    content = gzip.compress(EUROPEAN.encode())
    assert load_table(content).digest == load_table(CLEAN).digest
    with assert_raises("damaged gzip"):
        load_table(content[:-12])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1,heavy,N\n", "train.csv, column 'mass', row 6: 'heavy' is not a finite number"),
        ("Title\n" + CLEAN + "\ninf,2,N\n", "column 'width', row 8: 'inf' is not a finite number"),
        (CLEAN + "1,True,N\n", "'True' is not a finite number"),
        (HEADER + "cm,kg,-\n" + BODY, "column 'width', row 2: 'cm' is not"),
        (CLEAN + CLEAN, "column 'width', row 6: 'width' is not"),
        (CLEAN + "1,2,a,b\n", "row 6: a cell lies outside"),
        (CLEAN + "1,2,a,b,c\n", "row 6: a cell lies outside"),
        (CLEAN + '1,2,"a\n3,4,b\n', "row 6: a quote is never closed"),
        (CLEAN + '1,2,"a\n3,4,b"\n', "row 6: a cell starts with a quote"),
        (CLEAN + '1,2,"a\nb"\n', "spans several lines"),
        (CLEAN + "9,100,Total\n", "row 6: 'Total' looks like a summary"),
        (CLEAN + '"1,234",2,N\n', "'1,234' seems to have a thousands separator"),
        (EUROPEAN + "1.5;2;N\n", "row 6: '1.5' has a point"),
        ("a;kind\n987;x\n1.234;y\n", "'1.234' could mark thousands or decimals"),
        ("kind a b\nx 1 2\ny 3\nx 5 6\n", "row 3: there are fewer cells"),
        ("kind,a,b\nx,1,2\ny,3\nx,5,6\n", "row 3: there are fewer cells"),
        ("a;kind\n467;x\n1,630;y\n", "'1,630' could mark thousands or decimals"),
        ('a\tnote\tkind\n1\t"approx\tx\n2\tok\ty\n3\t5"\tx\n', "row 2: a cell starts with a quote"),
        ("width,,kind\n" + BODY, "column 2 has no name"),
        (HEADER + format_lines("{},{},{},x", BODY), "column 4 has no name"),
        ("a,a,kind\n" + BODY, "columns 1 and 2 are both named 'a'"),
        ("a,b,c\n" + BODY, "no column 'kind'. Give one of 'a', 'b', 'c'"),
        (BODY, "It has no header: give a position from 1 to 3"),
        (HEADER + "1,2,a\n3,4,a\n", "at least two classes"),
        (HEADER + "1,2,a\n3,4,b\n", "2 of 2 rows have a class of their own"),
        (HEADER + "1,2,\n3,4,\n", "no row has a label"),
        ("kind\na\nb\na\n", "no feature columns"),
        (HEADER, "no rows of data"),
        ("", "no rows of data"),
        ((CLEAN + "1,2,é\n").encode("cp1252"), "--encoding cp1252"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (CLEAN.encode("utf-16-le"), "--encoding utf-16"),
    ],
)
def test_invalid_file_error_names_the_cause(text, message):
    with assert_raises(message):
        load_table(text)


def test_problems_are_listed_together_with_counts():
    with assert_raises("2 problems") as error:
        load_table(CLEAN + "wide,heavy,N\n1,light,N\n")
    _, first, second, _ = str(error.value).splitlines()
    assert "train.csv, column 'width', row 6: 'wide'" in first
    assert "train.csv, column 'mass', 2 rows (6, 7): 'heavy'" in second
    with assert_raises("test.csv, column 'mass', row 6: 'oops'"):
        load_table(CLEAN, CLEAN + "1,oops,N\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"test": HEADER + "1,2,7\n"}, "test.csv, row 2: the class '7' is not"),
        ({"test": HEADER + "1,2,\n"}, "test.csv has no row with a label"),
        ({"test": "width,kind\n1,N\n"}, "lacks the training data's 'mass'"),
        ({"test": "1,a\n"}, "lacks the label 'kind'"),
        ({"test": "NA 1:2\n"}, "one format"),
        ({"label": None}, "say with --label"),
        ({"label": "4"}, "no column '4'"),
        ({"drop": ("3",)}, "both --label and --drop"),
        ({"drop": ("1",), "keep": ("width",)}, "both --drop and --keep"),
        ({"group": "kind"}, "both --label and --group"),
        ({"encoding": "klingon"}, "not a known encoding"),
        ({"encoding": "hex"}, "not a known encoding"),
        ({"train": "3,1,kind\n" + BODY, "drop": ("1",)}, "both a position and the name"),
        ({"train": "0,1,kind\n" + BODY, "label": "3"}, "row 1 could be a header or data"),
        ({"train": "0,1,2\n5,6,2\n7,8,1\n", "label": "3"}, "row 1 could be a header or data"),
        ({"train": "1,oops,a\n" + BODY, "label": "3"}, "column 'x2', row 1: 'oops'"),
    ],
)
def test_invalid_options_error_names_the_cause(arguments, message):
    with assert_raises(message):
        load_table(**{"train": CLEAN, **arguments})


def test_column_that_only_the_test_file_has_is_ignored():
    data = load_table(CLEAN, "note," + HEADER + "new,1,2,N\n")
    assert data.X_test.tolist() == [[1, 2]]
    assert "only the test file has: 'note'" in join_messages(data)


def test_missing_file(tmp_path):
    with assert_raises("No such file"):
        load_user_data(TableOptions(train=tmp_path / "gone.csv", label="kind"))


def test_late_rows_are_read_like_the_first():
    # pandas reads 200 columns in blocks of 4,096 rows.
    header = ";".join(f"c{i}" for i in range(199)) + ";kind\n"
    start = header + ("1;" * 199 + "01\n" + "3;" * 199 + "02\n") * 2048
    data = load_table(start + "5,5;−6;NA;" + "1;" * 196 + "01\n")
    np.testing.assert_array_equal(data.X_train[-1, :3], [5.5, -6, np.nan])
    assert data.classes == ("01", "02")
    for extra_cells in "7", "7;8":
        with assert_raises("row 4098: a cell lies outside"):
            load_table(start + "1;" * 199 + f"01;{extra_cells}\n")


def test_wide_table_with_a_late_missing_value():
    values = np.random.RandomState(0).normal(size=(40, 2500)).round(2)
    values[-1, 7] = np.nan
    rows = (",".join(map(str, [*row, "ab"[i % 2]])) for i, row in enumerate(values.tolist()))
    np.testing.assert_array_equal(load_table("\n".join(rows), label="2501").X_train, values)


@pytest.mark.parametrize(
    ("text", "extra"),
    [
        (format_lines("{2},{1},{0}").replace("mass", "MASS"), {"kind": LABELS}),
        (EUROPEAN, {"kind": LABELS}),
        ("id," + HEADER + format_lines("007,{},{},{}", BODY), {"id": ["007"] * 4, "kind": LABELS}),
        (format_lines("{},{}", BODY), {}),
        (format_lines("x,{},{}", BODY), {"column 1": ["x"] * 4}),
        ("2\n" + BODY.replace(",", " "), {"label": LABELS}),
        ("2\n" + format_lines("{} {}", BODY), {}),
    ],
)
def test_new_rows(text, extra):
    rows = load_new_rows(write_file(text), ["width", "mass"], {})
    assert (rows.X.tolist(), rows.passthrough_columns) == (X, extra)


def test_one_new_row_or_one_feature():
    assert load_new_rows(write_file("1,2\n"), ["x1", "x2"], {}).X.tolist() == [[1, 2]]
    assert load_new_rows(write_file("1\n2\n"), ["x1"], {}).X.tolist() == [[1], [2]]
    assert load_new_rows(write_file("b,a\n1,2\n"), ["a", "b"], {}).X.tolist() == [[2, 1]]


def test_new_rows_with_missing_values_and_unseen_categories_are_kept():
    text = "kind,sex,mass\n,MALE,1\na,,?\n,other,3\n"
    rows = load_new_rows(write_file(text), ["mass", "sex"], {"sex": ("female", "male")})
    np.testing.assert_array_equal(rows.X, [[1, 1], [np.nan, np.nan], [3, np.nan]])
    assert rows.passthrough_columns == {"kind": ["", "a", ""]}
    assert "'other' in 'sex'" in join_messages(rows)
    assert "missing in row 3" in join_messages(rows)


def test_new_rows_without_a_header_keep_an_empty_column():
    rows = load_new_rows(write_file("1,,3,a\n4,,6,b\n"), ["x1", "x2", "x3"], {})
    np.testing.assert_array_equal(rows.X, [[1, np.nan, 3], [4, np.nan, 6]])


def test_headerless_training_file_with_an_excluded_id_is_valid_as_new_rows():
    text = "".join(f"{i + 1},{i % 7}.5,{i % 3},{'ab'[i % 2]}\n" for i in range(30))
    data = load_table(text, label="4")
    rows = read_new_rows(write_file(text), data.schema, FileOptions())
    assert data.features == ("x2", "x3")
    assert rows.X.tolist() == data.X_train.tolist()
    assert "columns 2, 3 were taken" in join_messages(rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n4,5,6\n", "3 columns that cannot be matched by name, and the model takes 2"),
        ("x1,y\n1,2\n", "lacks the training data's 'x2'"),
        ("x1,x2\n1,2\n3,four\n", "column 'x2', row 3: 'four' is not"),
        ("3\n1 2 3\n", "cannot be matched"),
    ],
)
def test_invalid_new_rows_are_rejected(text, message):
    with assert_raises(message):
        load_new_rows(write_file(text), ["x1", "x2"], {})
