"""Tables with a sample in each column, whose classes are in a row or in a second file."""

import numpy as np
import pandas as pd
import pytest
from user_files import assert_raises, join_messages, load_table, make_labelled_frame, write_file

from reproduce.io.loading import load_user_data
from reproduce.io.new_rows import read_new_rows
from reproduce.options import FileOptions, TableOptions

SAMPLES_IN_ROWS = (
    make_labelled_frame(30).set_axis([f"S{row}" for row in range(30)]).rename_axis("sample")
)
GENES = SAMPLES_IN_ROWS.drop(columns="kind").T.rename_axis("gene")
SHEET = SAMPLES_IN_ROWS[["kind"]].assign(batch=np.resize(["x", "y"], 30))[::-1].reset_index()


def load_with_sheet(table, sheet=SHEET, **options):
    return load_table(table, samples=write_file(sheet, "samples.csv"), **options)


@pytest.mark.parametrize(
    "text",
    [
        SAMPLES_IN_ROWS.T.to_csv(),
        SAMPLES_IN_ROWS.iloc[:, [4, 0, 1, 2, 3]].T.to_csv(sep="\t"),
        "Our experiment\n\n" + SAMPLES_IN_ROWS.T.to_csv(index_label=False),
        SAMPLES_IN_ROWS.set_axis(range(101, 131)).T.to_csv(),
        SAMPLES_IN_ROWS.set_index("kind").T.to_csv(index_label="kind"),
    ],
    ids=["last row", "first row", "title and no corner", "numbered samples", "header"],
)
def test_the_classes_may_be_a_row(text):
    assert load_table(text, transpose=True).digest == load_table(SAMPLES_IN_ROWS).digest


def test_sample_sheet_supplies_the_label_and_only_kept_features():
    data = load_with_sheet(GENES.to_csv(), transpose=True)
    assert data.digest == load_table(SAMPLES_IN_ROWS).digest
    assert "'batch', because it comes from the sample sheet" in join_messages(data)
    assert load_with_sheet(GENES.to_csv(), transpose=True, keep=("batch",)).features[-1] == "batch"
    assert load_with_sheet(GENES.T.to_csv()).digest == data.digest
    frames = TableOptions(train=GENES, samples=SHEET, transpose=True, label="kind")
    assert load_user_data(frames).digest == data.digest


def test_unmatched_samples_are_reported():
    data = load_with_sheet(GENES.drop(columns="S3").to_csv(), SHEET[1:], transpose=True)
    assert len(data.y_train) == 28
    assert "does not list: 'S29'" in join_messages(data)
    assert "lacks 1 sample of" in join_messages(load_with_sheet(GENES.T.to_csv(), SHEET[1:]))
    assert "lists 1 sample without data: 'S3'" in join_messages(data)


def test_annotation_columns_and_duplicate_gene_names_are_accepted():
    genes = GENES.set_axis(["a", "b", "a", "c"]).assign(about=["one", "two", "three", "four"])
    data = load_with_sheet(genes.to_csv(), transpose=True)
    assert data.features == ("a", "b", "a (2)", "c") and "Left out 'about'" in join_messages(data)


def test_errors_name_the_fix():
    with assert_raises(
        "add --transpose. If the classes are in a second file, give it with --samples"
    ):
        load_table(GENES.to_csv())
    with assert_raises("share no sample"):
        load_with_sheet(GENES.to_csv())
    with assert_raises("lists 'S0' twice"):
        load_with_sheet(GENES.to_csv(), SHEET.iloc[[*range(30), 29]], transpose=True)


@pytest.mark.parametrize("new", [GENES[::-1], GENES.T], ids=["columns", "rows"])
def test_new_samples_may_be_in_rows_or_columns(new):
    data = load_with_sheet(GENES.to_csv(), transpose=True)
    options = FileOptions(samples=write_file(SHEET, "samples.csv"))
    rows = read_new_rows(write_file(new.to_csv()), data.schema, options)
    np.testing.assert_array_equal(rows.X, data.X_train)
    assert rows.passthrough_columns["sample"] == list(SAMPLES_IN_ROWS.index)
    assert rows.passthrough_columns["kind"] == list(SAMPLES_IN_ROWS.kind)


def test_row_of_totals_is_a_feature_only_if_kept():
    genes = pd.concat([GENES, GENES.sum().to_frame("Total").T]).to_csv()
    assert load_with_sheet(genes, transpose=True, keep=("Total",)).features[-1] == "Total"
    data = load_with_sheet(genes, transpose=True)
    assert "Left out 'Total'" in join_messages(data)
    assert data.digest == load_table(SAMPLES_IN_ROWS).digest


def test_a_sample_does_not_name_the_features():
    with assert_raises("lists 'S0' as a sample"):
        load_with_sheet(GENES.assign(gene=GENES.index), transpose=True)
