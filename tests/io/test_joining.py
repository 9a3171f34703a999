"""Names resolve to one column, and a sample sheet joins on one key, or the run stops."""

import numpy as np
import pandas as pd
import pytest
from user_files import (
    assert_raises,
    decode_labels,
    join_messages,
    load_table,
    make_labelled_frame,
    write_file,
)

from reproduce.io.loading import load_user_data
from reproduce.io.new_rows import read_new_rows
from reproduce.options import FileOptions, TableOptions
from reproduce.preprocessing.encoder import ColumnEncoder

FRAME = make_labelled_frame(24)
NAMES = [f"S{row}" for row in range(24)]
NUMBERS = np.arange(1, 25)
LABELS = FRAME.kind.tolist()


def make_matrix(samples=NAMES, genes=("a", "b", "c", "d")):
    matrix = FRAME.drop(columns="kind").T.set_axis(samples, axis=1).set_axis(genes)
    return matrix.to_csv(index_label="gene")


def make_sheet(samples=NAMES, key="sample", seed=0, **columns):
    sheet = pd.DataFrame({key: samples, "kind": LABELS, **columns})
    return sheet.sample(frac=1, random_state=seed).set_axis(NUMBERS)


def load_joined(matrix, sheet, **options):
    return load_table(matrix, samples=write_file(sheet, "samples.csv"), transpose=True, **options)


def test_exact_name_in_the_sheet_wins_over_a_feature():
    matrix, sheet = make_matrix(genes=["TANK", "KIND", "c", "d"]), make_sheet(tank=NUMBERS % 6)
    data = load_joined(matrix, sheet, group="tank")
    assert data.features == ("TANK", "KIND", "c", "d") and decode_labels(data) == LABELS
    assert data.groups.tolist() == [0, 1, 2, 3, 4, 5] * 4
    with assert_raises("'Tank' matches 'TANK', 'tank'"):
        load_joined(matrix, sheet, group="Tank")


def test_name_in_both_tables_stops_only_an_option_that_gives_it():
    matrix, sheet = make_matrix(genes=["tank", "b", "c", "d"]), make_sheet(tank=NUMBERS % 6)
    assert load_joined(matrix, sheet).features == ("tank", "b", "c", "d")
    with assert_raises("'tank' names several columns"):
        load_joined(matrix, sheet, group="tank")
    assert load_joined(matrix, sheet, group="tank (2)").groups.max() == 5


def test_sheet_column_named_sample_need_not_be_the_key():
    data = load_joined(make_matrix(), make_sheet(key="run", sample=NUMBERS % 6), group="sample")
    assert data.groups.max() == 5 and data.table_rows.columns["run"] == NAMES


def test_excluded_column_never_stands_in_for_an_absent_feature():
    frame = FRAME.rename(columns={"f0": "TANK"}).assign(tank=NUMBERS % 6)
    with assert_raises("lacks the training data's 'TANK'"):
        load_table(frame, frame.drop(columns="TANK"), drop=("tank",))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("key", ["sample", "mouse"])
def test_row_numbers_are_not_the_key(key, seed):
    sheet = make_sheet(NUMBERS, key, seed)
    assert decode_labels(load_joined(make_matrix(NUMBERS), sheet.to_csv())) == LABELS
    partial = sheet[sheet[key] > 3].set_axis(NUMBERS[:21])
    assert decode_labels(load_joined(make_matrix(NUMBERS), partial.to_csv())) == LABELS[3:]


def test_row_numbers_are_the_key_if_nothing_else_can_be():
    sheet = FRAME[["kind"]].set_axis(NUMBERS).to_csv()
    assert decode_labels(load_joined(make_matrix(NUMBERS), sheet)) == LABELS


def test_two_possible_keys_need_sample_column():
    sheet = make_sheet(NUMBERS, "mouse", order=NUMBERS[::-1])
    with assert_raises("both 'mouse' and 'order' could name the samples"):
        load_joined(make_matrix(NUMBERS), sheet)
    assert decode_labels(load_joined(make_matrix(NUMBERS), sheet, sample_column="mouse")) == LABELS


@pytest.mark.parametrize(
    "template",
    ["s{}", "Intensity S{}", "/data/run {0}/S{0}.sorted.bam", "out/S{}/aligned.bam", "S1/S{}.bam"],
)
def test_samples_match_without_their_directory_prefix_or_suffix(template):
    matrix = make_matrix([template.format(row) for row in range(24)])
    assert decode_labels(load_joined(matrix, make_sheet())) == LABELS


def test_columns_that_the_sheet_does_not_list_are_annotations():
    matrix = pd.read_csv(write_file(make_matrix([f"{name}.mzML Peak area" for name in NAMES])))
    matrix.insert(1, "row m/z", [705.4, 740.5, 684.1, 192.3])
    matrix.insert(2, "identity", ["alanine", None, None, "7"])
    data = load_joined(matrix, make_sheet([f"{name}.mzML" for name in NAMES]))
    assert data.digest == load_table(FRAME.set_axis([*"abcd", "kind"], axis=1)).digest
    assert "does not list: 'row m/z', 'identity'" in join_messages(data)
    assert len(data.table_rows.numbers) == 24


def test_longest_contained_name_matches():
    names = [f"S{row // 4}{['', '_b', '+', '-'][row % 4]}" for row in range(24)]
    matrix = make_matrix([f"{name}.bam" for name in names])
    assert decode_labels(load_joined(matrix, make_sheet(names))) == LABELS


def test_two_columns_that_contain_one_sample_stop_the_run():
    matrix = make_matrix([f"S{row // 2} Peak {['area', 'height'][row % 2]}" for row in range(24)])
    with assert_raises("both 'S0 Peak area' and 'S0 Peak height' match the sample 'S0'"):
        load_joined(matrix, make_sheet())


@pytest.mark.parametrize("separator", [",", "\t"])
def test_sheet_is_not_split_at_the_spaces_in_its_names(separator):
    names = [f"{row % 12} set{row // 12}" for row in range(24)]
    sheet = make_sheet(names).to_csv(index=False, sep=separator)
    assert decode_labels(load_joined(make_matrix(names), sheet)) == LABELS


@pytest.mark.parametrize(
    ("name", "values", "has_hint"),
    [
        ("Patient", np.arange(24) // 3, True),
        ("cage", np.arange(24) % 12, True),
        ("patient", NUMBERS, False),
        ("sex", NUMBERS % 2, False),
    ],
)
def test_sheet_column_of_subjects_gets_a_hint(name, values, has_hint):
    data = load_joined(make_matrix(), make_sheet(**{name: values}))
    assert (f"{name!r} may identify groups" in join_messages(data)) == has_hint


def test_failed_join_shows_names_from_both_sides():
    matrix = make_matrix([f"mouse_{number}" for number in NUMBERS])
    with assert_raises("'mouse_3' and 21 more, and the other 'S11', 'S10'"):
        load_joined(matrix, make_sheet(key="id", age=NUMBERS))


def test_repeated_feature_names_do_not_identify_new_features():
    matrix = make_matrix(genes=["a", "a", "c", "d"])
    data = load_joined(matrix, make_sheet())
    [warning] = read_new_rows(write_file(matrix), data.schema, FileOptions()).warnings
    assert "several features named 'a'" in warning
    with assert_raises("several features named 'a'"):
        load_joined(matrix, make_sheet(), test=matrix)
    renamed = write_file(make_matrix(genes=["a (2)", "a", "c", "d"]))
    rows = read_new_rows(renamed, data.schema, FileOptions())
    assert rows.warnings == []
    np.testing.assert_array_equal(rows.X, data.X_train[:, [1, 0, 2, 3]])


@pytest.mark.parametrize("names", [[1, 2, 3, 4, 0], [0, 1, 2, 3, 4], [400, 410, 420, 430, 2]])
def test_integer_label_of_a_frame_is_a_name(names):
    frame = FRAME.set_axis(names, axis=1)
    data = load_user_data(TableOptions.from_options(train=frame, label=names[-1]))
    assert decode_labels(data) == LABELS
    encoder = ColumnEncoder(data.schema)
    for rows in frame, frame.iloc[:, 3::-1]:
        np.testing.assert_array_equal(encoder.transform(rows), data.X_train)
