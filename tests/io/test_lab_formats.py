"""GEO, MaxQuant, featureCounts, SPSS and Stata, laid out as those programs write them."""

import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest
from user_files import assert_raises, decode_labels, join_messages, load_table, write_file

from reproduce.io.new_rows import read_new_rows
from reproduce.options import FileOptions

VALUES = np.random.RandomState(0).randint(1, 500, (3, 6))
LABELS = ["case", "control"] * 3
SAMPLES = [f"S{number}" for number in range(1, 7)]


def write_sheet(samples=SAMPLES):
    return write_file(pd.DataFrame({"id": samples, "kind": LABELS})[::-1], "samples.csv")


def format_line(name, values):
    return "\t".join([name, *(f'"{value}"' for value in values)]) + "\n"


def make_series_matrix(characteristics, values=VALUES):
    accessions = [f"GSM{number}" for number in range(6)]
    matrix = pd.DataFrame(values, ["007", "1053_at", "117_at"][: len(values)], accessions)
    return "".join(
        [
            '!Series_title\t"A study"\n' + '!Series_summary\t"Text, and more"\n' * 300 + "\n",
            format_line("!Sample_title", SAMPLES),
            format_line("!Sample_geo_accession", accessions),
            *(format_line("!Sample_characteristics_ch1", texts) for texts in characteristics),
            format_line("!Sample_contact_city", ["Oslo"] * 6),
            "!series_matrix_table_begin\n" + format_line('"ID_REF"', accessions),
            matrix.to_csv(sep="\t", header=False, na_rep="null", lineterminator="\n"),
            "!series_matrix_table_end\n",
        ]
    )


@pytest.mark.parametrize("transpose", [False, True])
def test_geo_series_matrix(transpose):
    states = [f"disease state: {label}" for label in LABELS]
    # The first sample has no age, which moves its disease state up a line.
    lines = [states[0], *(f"age: {age}" for age in range(41, 46))], ["", *states[1:]]
    values = np.where(VALUES[0, 0] == VALUES, np.nan, VALUES)
    content = gzip.compress(make_series_matrix(lines, values).encode())
    data = load_table(content, label="disease state", transpose=transpose)
    assert data.features == ("007", "1053_at", "117_at") and decode_labels(data) == LABELS
    assert list(data.table_rows.columns) == ["sample", "disease state", "age", "Sample_title"]
    np.testing.assert_array_equal(data.X_train, values.T)
    rows = read_new_rows(write_file(content), data.schema, FileOptions())
    np.testing.assert_array_equal(rows.X, values.T)


def test_geo_classes_without_a_key_or_in_a_sample_sheet():
    text = make_series_matrix([LABELS])
    assert decode_labels(load_table(text, label="Sample_characteristics_ch1")) == LABELS
    data = load_table(text, samples=write_sheet([f"GSM{number}" for number in range(6)]))
    assert decode_labels(data) == LABELS and len(data.features) == 3


def test_geo_series_without_a_complete_table():
    with assert_raises("without measurements"):
        load_table(make_series_matrix([LABELS], VALUES[:0]))
    with assert_raises("incomplete"):
        load_table(make_series_matrix([LABELS])[:-30])


@pytest.mark.parametrize("has_lfq", [True, False])
def test_maxquant_protein_groups(has_lfq):
    ids, values = ["P1;P2", "P3", "P4", "REV__P5", "CON__P6"], np.vstack([VALUES, VALUES[:2]])
    values[0, 0] = 0
    columns = {"Protein IDs": ids, "Majority protein IDs": ids, "Peptides": 3, "Intensity": 9000}
    quantities = {"Peptides": 2 + values % 3, "Intensity": values * 2, "LFQ intensity": values}
    for prefix in list(quantities)[: 2 + has_lfq]:
        columns |= {f"{prefix} {s}": quantities[prefix][:, i] for i, s in enumerate(SAMPLES)}
    columns |= {"Reverse": ["", "", "", "+", ""], "Potential contaminant": ["", "", "", "", "+"]}
    text = (
        pd.DataFrame(columns)
        .assign(**{"Evidence IDs": "1;" * 70_000})
        .to_csv(sep="\t", index=False)
    )
    data = load_table(text, samples=write_sheet())
    assert data.features == ("P1;P2", "P3", "P4") and decode_labels(data) == LABELS
    expected = np.where(values, values, np.nan)[:3].T * (1 if has_lfq else 2)
    np.testing.assert_array_equal(data.X_train, expected)


@pytest.mark.parametrize("flag", ["Reverse", "Decoy"])
@pytest.mark.parametrize("other", ["not corrected", "count"])
def test_maxquant_reporter_intensities_and_decoys(flag, other):
    columns = {"Protein IDs": list("abc"), "Majority protein IDs": list("abc"), "Intensity": 9}
    columns |= {f"Reporter intensity {i}": VALUES[:, i] for i in range(6)}
    columns |= {f"Reporter intensity {other} {i}": 2 * VALUES[:, i] for i in range(6)}
    text = pd.DataFrame(columns | {flag: ["", "", "+"]}).to_csv(sep="\t", index=False)
    data = load_table(text, samples=write_sheet(range(6)))
    assert decode_labels(data) == LABELS
    np.testing.assert_array_equal(data.X_train, VALUES[:2].T)


@pytest.mark.parametrize("template", ["{}", "{}.sorted.bam", "/data/bam/{}.sorted.bam"])
def test_feature_counts(template):
    paths = [f"/data/bam/{sample}.sorted.bam" for sample in SAMPLES]
    annotations = {"Chr": 1, "Start": "1;90", "End": "50;200", "Strand": "+;+", "Length": 161}
    annotations["entrez"] = [1001, 1002, 1003]
    table = pd.DataFrame({"Geneid": list("abc"), **annotations}).join(
        pd.DataFrame(VALUES, None, paths)
    )
    text = '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "genes.gtf"\n'
    text += table.to_csv(sep="\t", index=False)
    data = load_table(text, samples=write_sheet(list(map(template.format, SAMPLES))))
    assert decode_labels(data) == LABELS and len(data.table_rows.numbers) == 6
    np.testing.assert_array_equal(data.X_train, VALUES.T)


def test_feature_counts_with_thousands_separators_are_rejected():
    text = "\t".join(["Geneid\tChr\tStart\tEnd\tStrand\tLength", *SAMPLES]) + "\n"
    text += "\t".join(["a\t1\t1\t9\t+\t9", "1.112", *map(str, VALUES[0, 1:])]) + "\n"
    with assert_raises("'1.112' seems to have a thousands separator"):
        load_table(text, samples=write_sheet())
    assert load_table(text, samples=write_sheet(), decimal=".").X_train[0, 0] == 1.112


SURVEY = pd.DataFrame({"age": [31, 45, np.nan, 90], "site": [1.0, 2, 2, 1], "kind": [1.0, 2, 2, 1]})
VALUE_LABELS = {
    "age": {90: "90 or more"},
    "site": {1: "None", 2: "a"},
    "kind": {1: "low", 2: "high"},
}


def assert_is_survey(content):
    data = load_table(content)
    assert data.classes == ("low", "high") and data.y_train.tolist() == [0, 1, 1, 0]
    assert data.categories == {"site": ("a", "None")}
    np.testing.assert_array_equal(data.X_train, [[31, 1], [45, 0], [np.nan, 0], [90, 1]])


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata(version):
    file = io.BytesIO()
    SURVEY.to_stata(file, write_index=False, version=version, value_labels=VALUE_LABELS)
    assert_is_survey(file.getvalue())
    with assert_raises("cannot be read as Stata"):
        load_table(file.getvalue()[:200])


def make_stata(frame, value_labels=VALUE_LABELS):
    file = io.BytesIO()
    frame.to_stata(file, write_index=False, value_labels=value_labels)
    return file.getvalue()


def test_labelled_variables_of_new_rows_have_their_training_types():
    new = make_stata(pd.DataFrame({"age": [90, 90], "site": [1, 3], "kind": [1, 2]}))
    data = load_table(make_stata(SURVEY), new)
    assert "as numbers: 90 ('90 or more') in 'age'" in join_messages(data)
    rows = read_new_rows(write_file(new), data.schema, FileOptions())
    for X in data.X_test, rows.X:
        np.testing.assert_array_equal(X, [[90, 1], [90, np.nan]])
    assert rows.labels.tolist() == [0, 1]


def test_number_option_reads_the_codes_of_a_labelled_variable():
    assert load_table(make_stata(SURVEY), number=("site",)).X_train[:, 1].tolist() == [1, 2, 2, 1]


def test_stata_codes_that_share_a_label_are_one_category():
    labels = VALUE_LABELS | {"site": {1: "north", 2: "other", 3: "other"}}
    data = load_table(make_stata(SURVEY.assign(site=[1, 2, 3, 1]), labels))
    assert data.categories == {"site": ("north", "other")}
    assert data.X_train[:, 1].tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("compress", [False, True])
def test_spss(compress, tmp_path):
    pyreadstat, path = pytest.importorskip("pyreadstat"), tmp_path / "survey.sav"
    survey, missing = SURVEY.fillna(7), {"age": [7]}
    pyreadstat.write_sav(
        survey,
        str(path),
        compress=compress,
        variable_value_labels=VALUE_LABELS,
        missing_ranges=missing,
    )
    assert_is_survey(path.read_bytes())


def test_spss_without_its_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with assert_raises("needs pyreadstat. Install it, or reproduce with its `spss` extra"):
        load_table(b"$FL2@(#) IBM SPSS STATISTICS" + bytes(200))
