"""Which rows are samples, what their classes are, and how all rows are numbered."""

import io

import numpy as np
import pandas as pd
import pytest
from user_files import (
    assert_raises,
    decode_labels,
    join_messages,
    load_frame,
    load_table,
    make_labelled_frame,
    write_file,
)

from reproduce.io.new_rows import read_new_rows
from reproduce.options import FileOptions

FRAME = make_labelled_frame(30)


def assign_labels(*labels):
    return FRAME.assign(kind=np.resize(labels, 30))


@pytest.mark.parametrize("marker", ["NA", "N/A", "NaN", "null"])
def test_missing_label_is_not_a_class_unless_kept(marker):
    frame = assign_labels("case", "control", marker)
    data = load_table(frame, frame)
    assert decode_labels(data) == decode_labels(data, "y_test") == ["case", "control"] * 10
    assert f"If {marker!r} is a class, give the label to --keep" in join_messages(data)
    assert decode_labels(load_table(frame, frame, keep=("kind",)), "y_test") == list(frame.kind)
    assert marker in load_frame(frame.astype({"kind": "category"})).classes


def test_single_class_beside_na_names_the_option():
    with assert_raises("If 'NA' is a class"):
        load_table(assign_labels("EU", "NA"))


@pytest.mark.parametrize("classes", [("1", "2", "5", "10"), ("-10", "-2", "0", "0.5", "1e2")])
def test_numeric_classes_are_in_numeric_order(classes):
    frame = assign_labels(*classes[::-1])
    for data in load_table(frame), load_frame(frame.astype({"kind": "category"})):
        assert data.classes == classes and decode_labels(data) == list(frame.kind)


def test_declared_order_of_classes_is_kept():
    order = ["oak", "ash", "elm"]
    frame = FRAME.assign(kind=pd.Categorical(FRAME.kind, ["unused", *order]))
    head = "@relation r\n@attribute f0 real\n@attribute kind {oak,ash,elm}\n@data\n"
    named = frame.rename(index=str).rename_axis("sample")
    for data in (
        load_frame(frame),
        load_frame(named.drop(columns="kind"), samples=named[["kind"]][::-1]),
        load_table(head + FRAME[["f0", "kind"]].to_csv(header=False, index=False)),
    ):
        assert list(data.classes) == order and decode_labels(data) == list(FRAME.kind)
    pytest.importorskip("pyarrow")
    assert list(load_table(frame.to_parquet()).classes) == order
    polars = pytest.importorskip("polars")
    enum = polars.DataFrame(FRAME.to_dict("list"), schema_overrides={"kind": polars.Enum(order)})
    assert list(load_frame(enum).classes) == order


def test_quantile_bins_are_classes_in_their_order():
    bins = pd.qcut(FRAME.f0 * 10, 4)
    data = load_frame(FRAME.assign(kind=bins))
    assert data.classes == tuple(map(str, bins.cat.categories))
    assert data.y_train.tolist() == bins.cat.codes.tolist()


def test_arff_escapes_and_declared_markers():
    text = (
        "@relation r\n@attribute 'a\\tb' {None,'5\\%','caf\\u00e9'}\n@attribute kind {NA,'\\101'}\n"
        "@data\nNone,NA\n'5\\%',A\n?,NA\ncafé,A\n"
    )
    data = load_table(text)
    assert data.categories == {"a\tb": ("5%", "café", "None")}
    np.testing.assert_array_equal(data.X_train[:, 0], [2, 0, np.nan, 1])
    assert decode_labels(data) == ["NA", "A"] * 2


def test_tiny_numbers_keep_their_digits():
    text = "a,kind\n0.000000000000000000012345,x\n0.00000000000000000002,y\n1,y\n"
    for data in load_table(text), load_frame(pd.read_csv(io.StringIO(text), dtype=str)):
        np.testing.assert_allclose(data.X_train[:, 0], [1.2345e-20, 2e-20, 1], rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "statistic", "label"),
    [("Total", "sum", "all"), ("", "mean", "Mean (n=30)"), ("", "std", "SD")],
)
def test_final_summary_row_stops_the_run_unless_it_is_unlabelled(name, statistic, label):
    frame = FRAME.assign(name=[f"tree {row}" for row in range(30)])
    summary = pd.DataFrame([{**frame.iloc[:, :4].agg(statistic), "name": name}])
    assert load_table(pd.concat([frame, summary])).digest == load_table(frame).digest
    with assert_raises(f"row 32: {name or label!r} looks like a summary"):
        load_table(pd.concat([frame, summary.assign(kind=label)]))


@pytest.mark.parametrize(("quality", "size"), [("average", 50), ("good", 150), ("Total", 150)])
def test_every_new_row_is_kept(quality, size):
    frame = FRAME[["kind"]].assign(quality=np.resize(["good", "average"], 30), size=FRAME.f0 * 50)
    new = pd.DataFrame({"quality": ["good"] * 3 + [quality], "size": [40, 50, 60, size]})
    rows = read_new_rows(write_file(new, "new.csv"), load_table(frame).schema, FileOptions())
    assert rows.X[:, 1].tolist() == [40, 50, 60, size]


@pytest.mark.parametrize("seed", range(10))
def test_ordinary_last_row_is_a_sample(seed):
    counts = np.random.RandomState(seed).poisson(0.3, (8, 3 + seed))
    frame = pd.DataFrame(counts).add_prefix("f").assign(kind=list("ab") * 4)
    assert len(load_table(frame).y_train) == 8
    named = make_labelled_frame(30, seed).assign(firm=[*map("firm {}".format, range(29)), "Total"])
    assert len(load_table(named).y_train) == 30


def test_table_rows_include_unlabelled_rows():
    text = "Title\nname,a,kind\np,1,x\nq,2,\n\nr,3,y\ns,5,x\n"
    other = "name,a,kind\nt,7,x\nu,8,y\n"
    for data in load_table(text, drop=("name",)), load_table(other, text, drop=("name",)):
        rows = data.table_rows
        assert rows.columns == {"name": list("pqrs"), "kind": ["x", "", "y", "x"]}
        assert (rows.numbers, rows.sample_positions) == ([3, 4, 6, 7], [0, 2, 3])


def test_rows_of_a_frame_are_numbered_by_position():
    frame = pd.DataFrame(
        {"a": [1, None, 2, 3, 5], "kind": ["x", None, None, "y", "y"]}, [9, 9, 4, 7, 0]
    )
    rows = load_frame(frame).table_rows
    assert (rows.numbers, rows.sample_positions) == ([1, 2, 3, 4, 5], [0, 3, 4])


def test_new_row_without_any_value_is_named():
    path = write_file("f0,f1,f2,f3\n-,-,-,-\n1,,1,1\n0,0,0,0\n", "new.csv")
    rows = read_new_rows(path, load_table(FRAME).schema, FileOptions())
    assert len(rows.X) == 3 and "No feature has a value in row 2." in rows.notes
