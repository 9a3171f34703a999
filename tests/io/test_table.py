"""A table is a DataFrame with metadata."""

import pandas as pd
from user_files import decode_labels, load_table, make_labelled_frame, write_file

from reproduce.io.readers.formats import read_table
from reproduce.io.table import ReadHints, get_metadata
from reproduce.options import FileOptions


def test_column_labels_are_the_header_and_selections_share_the_metadata():
    table = read_table(write_file("a,a,,kind\n1,2,3,x\n4,5,6,y\n"), FileOptions(), ReadHints())
    assert table.columns.tolist() == ["a", "a", "", "kind"]
    assert table.index.tolist() == [2, 3]
    assert get_metadata(table[table["kind"] == "y"].iloc[:, [0]]) is get_metadata(table)


def test_input_frame_is_not_modified():
    frame = make_labelled_frame(6).rename(columns={"f0": " f0 "})
    frame.attrs["unit"] = "cm"
    expected = frame.copy()
    assert read_table(frame, FileOptions(), ReadHints()).columns[0] == "f0"
    pd.testing.assert_frame_equal(frame, expected)
    assert frame.attrs == {"unit": "cm"}


def test_sparse_rows_stay_aligned_after_comments_and_unlabelled_rows():
    data = load_table("# comment\na 1:1\n\n1:2\nb 1:3\n# comment\na 1:4\n", label=None)
    assert data.X_train.toarray().tolist() == [[1], [3], [4]]
    assert decode_labels(data) == ["a", "b", "a"]
