import re
import subprocess
import sys
from pathlib import Path

import pytest
from stored_results import (
    LATEX_MISSING_GLYPH,
    LATEX_OVERFULL_BOX,
    StoredRun,
    compile_latex,
    parse_csv_rows,
    store_centres_study,
    store_degrees_study,
)

from reproduce.config.loading import find_paper
from reproduce.datasets.catalogue import CATALOGUE
from reproduce.papers.published import MATCHES

PUBLISHED_LABEL = "paper"
TUNED_ON_TEST = {"param_grid": {"svm.sigma": (5, 100)}, "chosen_on_test": ("svm.sigma",)}


def parse_markdown_rows(markdown, label):
    """Return the cells of each table row that starts with `label`."""
    lines = (line.strip("|").split("|") for line in markdown.splitlines() if line.startswith("|"))
    return [[field.strip() for field in line[1:]] for line in lines if line[0].strip() == label]


def test_lowest_error_of_a_column_is_bold_and_mac_is_separate(cli):
    run = StoredRun("letter").add_result("none", None, "svm", 2.2).add_result("mac", 2, "svm", 1)
    run.add_result("pca", 2, "svm", 30).add_result("ist", 2, "svm", 20).add_result(
        "pca", 10, "svm", 5
    )
    text = cli("table").stdout
    assert parse_markdown_rows(text, "Dimension") == [["2", "10"]]
    assert parse_markdown_rows(text, "PCA") == [["30.00", "5.00"]]
    assert parse_markdown_rows(text, "IST") == [["**20.00**", "–"]]
    assert parse_markdown_rows(text, "MAC") == [["1.00", "–"]]
    assert parse_markdown_rows(text, "") == [["", ""]]
    assert parse_markdown_rows(text, "Letter") == [["16", "26", "16,000", "4,000"], ["2.20"]]


def test_bold_marks_results_tied_with_the_best_in_a_paired_test(cli):
    StoredRun("trees").add_result("pca", 2, "svm", 20).add_result("lda", 2, "svm", 11).add_result(
        "ist", 2, "svm", 10
    )
    text = cli("table").stdout
    assert parse_markdown_rows(text, "LDA") + parse_markdown_rows(
        text, "PCA"
    ) + parse_markdown_rows(text, "IST") == [
        ["**11.00**"],
        ["20.00"],
        ["**10.00**"],
    ]
    assert parse_markdown_rows(text, "majority class") == [["50.00"]]


def test_paper_tables_have_the_published_numbers_and_captions(cli):
    for dataset in "phoneme", "letter", "landsat":
        StoredRun(dataset).add_published()
    text = cli("table").stdout
    assert re.findall(r"### Table (\d)\.", text) == list("12345678")
    assert "Table 6. Landsat database. SVM classification error rate (%)" in text
    second_table = cli("table", "--table", 2).stdout
    assert [parse_markdown_rows(second_table, name) for name in ("Data", "Letter", "Phoneme")] == [
        [["OLVQ1", "Gaussian SVM"]],
        [["6.07", "2.18"]],
        [["9.61", "8.97"]],
    ]
    assert "ist-8" in cli("table", "--table", 9, code=2).stderr


def test_single_latex_table_can_be_included_in_a_document(cli):
    StoredRun("letter").add_published().add_result("ist", 2, "svm", 9, **TUNED_ON_TEST)
    Path("four.tex").write_text(
        source := cli("table", "--table", "ist-4", "--format", "latex").stdout
    )
    assert source.count(r"\begin{table}") == 1
    assert r"\caption{Letter database. SVM" in source and "Optimistic" in source
    body = r"\begin{document}\input{four} See \ref{tab:ist-4}.\end{document}"
    document = r"\documentclass{article}\usepackage{booktabs}" + body
    unresolved_reference = "undefined"  # LaTeX resolves references in its second pass
    assert unresolved_reference in compile_latex(document)
    assert unresolved_reference not in compile_latex(document)


@pytest.mark.parametrize(
    ("error", "verdict"), [(11.7, "lower"), (11.9, "matches"), (14.5, "higher")]
)
def test_published_std_determines_the_verdict(cli, error, verdict):
    """The poster gives 13.12 (0.67). The Wilson interval for 777 samples is 10.9 to 15.7."""
    StoredRun("pcmac").add_result("mac", 1, "linear-svm", error)
    assert parse_markdown_rows(cli("table", "--compare").stdout, "MAC (1)")[0][3] == verdict


def test_iterations_are_printed_and_an_initialization_is_labelled(cli):
    early_stopping = {"mac.stop_on_validation": True}
    run = StoredRun("pcmac").add_result(
        "mac", 1, "linear-svm", 11, params=early_stopping, metrics={"n_iter": 0}
    )
    run.add_result("mac", 2, "linear-svm", 12, params=early_stopping, metrics={"n_iter": 7})
    text = cli("table").stdout
    assert parse_markdown_rows(text, "MAC initialization (1)")[0][:2] == ["11.00", "0"]
    assert parse_markdown_rows(text, "MAC (2)")[0][:2] == ["12.00", "7"]
    assert "before any iteration" in text


def test_user_data_table_ranks_mac_and_has_confidence_intervals(cli):
    StoredRun("trees").add_result("pca", 2, "svm", 50).add_result("mac", 2, "svm", 10)
    text = cli("table", "--compare").stdout
    assert parse_markdown_rows(text, "MAC") == [["**10.00**"]]
    assert parse_markdown_rows(text, "· 95% CI") == [["43.1–56.9"], ["6.6–14.9"]]
    assert PUBLISHED_LABEL not in text


def test_results_without_an_error_show_status_and_reason(cli):
    run = StoredRun("landsat").add_result(
        "lda", 9, "svm", status="undefined", reason="Too few classes"
    )
    run.add_result("pca", 9, "svm", status="failed", reason="out of memory")
    run.add_result("ist", 9, "svm", status="pending")
    text = cli("table").stdout
    assert parse_markdown_rows(text, "LDA") + parse_markdown_rows(
        text, "PCA"
    ) + parse_markdown_rows(text, "IST") == [
        [r"\*"],
        ["failed"],
        ["pending"],
    ]
    assert "out of memory. Try again with `reproduce run --dataset landsat`" in text
    assert "Too few classes" in text
    csv_rows = parse_csv_rows(cli("table", "--format", "csv").stdout)
    assert [(row["status"], row["error"]) for row in csv_rows] == [
        ("undefined", ""),
        ("failed", ""),
        ("pending", ""),
    ]


def test_notes_name_the_searched_grid_and_the_tuning_set(cli):
    run = StoredRun("landsat")
    run.add_result("ist", 2, "svm", 15, params={"svm.sigma": 5}, **TUNED_ON_TEST)
    run.add_result("mac", 2, "svm", 12, param_grid={"mac.alpha": [2, 1, 3]})
    run.add_result("mac", 3, "svm", 11, param_grid={"mac.alpha": [1, 4]})
    text = cli("table").stdout
    assert parse_markdown_rows(text, "IST") + parse_markdown_rows(text, "MAC") == [
        ["15.00†", "–"],
        ["12.00", "11.00"],
    ]
    assert "† Optimistic, because the lowest test error selected svm.sigma among 5 and 100." in text
    assert (
        "Hyperparameter search on validation samples selected mac.alpha among 1, 2, 3 and 4."
        in text
    )
    assert text.count("mac.alpha") == 1
    assert parse_csv_rows(cli("table", "--format", "csv").stdout)[0]["chosen"] == "svm.sigma = 5"


def test_notes_report_subsampling_non_convergence_and_outdated_results(cli):
    run = StoredRun("trees").add_result("nca", 2, "svm", 10, metrics={"row_cap": 5000})
    run.add_result("ist", 2, "svm", 11, metrics={"converged": False})
    run.add_result("pca", 2, "svm", 12, revisions={"pca": 0})
    text = cli("table").stdout
    assert "NCA used a random 5,000" in text
    assert "before it converged for IST 2." in text
    assert parse_markdown_rows(text, "PCA") == [["12.00‡"]]
    assert "another revision of PCA" in text


@pytest.mark.parametrize(
    ("error", "difference", "verdict"),
    [(30.0, "-1.62", "lower"), (31.0, "-0.62", "matches"), (34.0, "+2.38", "higher")],
)
def test_compare_gives_the_verdict_and_its_cause(cli, error, difference, verdict):
    StoredRun("letter").add_result("lda", 4, "svm", error)
    text = cli("table", "--compare").stdout
    comparison_rows = (
        parse_markdown_rows(text, f"· {PUBLISHED_LABEL}")
        + parse_markdown_rows(text, "· difference")
        + parse_markdown_rows(text, "· verdict")
    )
    assert comparison_rows == [["31.62"], [difference], [verdict]]
    causes = find_paper("letter").experiment.causes
    expected = [cause.title for cause in causes if cause.study == "lda-scale"]
    assert len(expected) == 1 < len(causes)
    cited = [cause.title for cause in causes if cause.title in text]
    assert cited == ([] if verdict == MATCHES else expected)


def test_poster_rows_have_std_and_basis_function_count(cli):
    StoredRun("pcmac").add_result("mac", 1, "linear-svm", 11, 12, 13)
    overrides = {"params": {"pca.n_components": 40}, "metrics": {"n_basis": 2400}}
    StoredRun("mnist").add_result("pca+mac", 10, "linear-svm", 2.5, **overrides)
    text = cli("table", "--compare").stdout
    assert parse_markdown_rows(text, "MAC (1)")[0][:2] == ["12.00 ± 1.00", "13.12 ± 0.67"]
    assert parse_markdown_rows(text, "PCA (40) + MAC (10)") == [
        ["2.50", "2.60", "-0.10", "matches", "2,400", "2,500"]
    ]


def test_csv_has_one_row_for_each_configuration(cli):
    StoredRun("letter").add_published().add_result("mac", 2, "svm", 30)
    csv_rows = parse_csv_rows(cli("table", "--format", "csv").stdout)
    assert len({(c["reducer"], c["dim"], c["classifier"]) for c in csv_rows}) == len(csv_rows) == 41
    assert all(row["error"] == row["published"] for row in csv_rows[:-1])
    assert (csv_rows[-1]["reducer"], csv_rows[-1]["published"], csv_rows[-1]["verdict"]) == (
        "mac",
        "",
        "",
    )


def test_table_shows_one_run_at_a_time(cli):
    StoredRun("letter").add_result("pca", 2, "svm", 11).add_result("lda", 2, "svm", 12)
    StoredRun("letter", "holdout", seed=3).add_result("pca", 2, "svm", 33)
    latest = cli("table")
    assert "Holdout protocol, seed 3" in latest.stdout
    assert parse_markdown_rows(latest.stdout, "PCA") + parse_markdown_rows(
        latest.stdout, "LDA"
    ) == [["33.00"]]
    assert "paper protocol, seed 0" in latest.stderr
    earlier_id = re.search(r"--run (\w+)", latest.stderr)[1]
    for options in ["--seed", 0], ["--protocol", "paper"], ["--run", earlier_id]:
        assert parse_markdown_rows(cli("table", *options).stdout, "PCA") == [["**11.00**"]]


def test_later_study_does_not_hide_the_table(cli):
    StoredRun("letter").add_result("pca", 2, "svm", 11)
    StoredRun("letter", seed=1).add_result("pca", 2, "svm", 44, study="tolerance")
    assert parse_markdown_rows(cli("table", "--dataset", "LETTER").stdout, "PCA") == [["11.00"]]


def test_study_has_a_column_for_each_varied_value(cli):
    store_degrees_study(lvq=[30, 20, 25], svm=[28, 18, 19])
    text = cli("table", "--study", "degrees", "--dataset", "letter").stdout
    assert parse_markdown_rows(text, "Data") == [
        ["Reducer", "Dimension", "Classifier", "1", "2", "3", "Range"]
    ]
    assert parse_markdown_rows(text, "Letter")[0] == [
        "IST",
        "2",
        "OLVQ1",
        "30.00",
        "20.00",
        "25.00",
        "10.00",
    ]
    other_title = CATALOGUE["landsat"].title
    assert other_title in cli("table", "--study", "degrees").stdout and other_title not in text
    store_centres_study()
    timing_rows = parse_markdown_rows(cli("table", "--study", "centres").stdout, "")
    assert timing_rows[1][2:6] == ["· seconds to predict", "0.1", "0.4", "2"]


def test_two_parameter_study_puts_the_first_parameter_in_rows(cli):
    run = StoredRun("mnist")
    for n_centers, iterations, error in (500, "default", 3), (500, 0, 4), (100, 0, 9):
        variant = {"mac.n_centers": n_centers, "mac.max_iter": iterations}
        run.add_result("mac", 10, "linear-svm", error, study="ablation", variant=variant)
    assert [
        row[3:] for row in parse_markdown_rows(cli("table", "--study", "ablation").stdout, "MNIST")
    ] == [
        ["mac.n_centers = 100", "9.00", "–", "–"],
        ["mac.n_centers = 500", "4.00", "3.00", "1.00"],
    ]


def test_latex_log_reports_overfull_boxes_and_missing_glyphs(cli):
    """This is the positive control for the tests that assert their absence."""
    body = r"\begin{document}\hbox to 1pt{too wide}\char200\end{document}"
    log = compile_latex(r"\documentclass{article}" + body)
    assert LATEX_OVERFULL_BOX in log and LATEX_MISSING_GLYPH in log


def test_latex_compiles_within_its_margins(cli):
    StoredRun("letter").add_published().add_result("mac", 2, "svm", 30, **TUNED_ON_TEST)
    StoredRun("mnist").add_published()
    StoredRun("landsat").add_result("lda", 9, "svm", status="undefined", reason="Too few classes")
    source = cli("table", "--compare", "--format", "latex").stdout
    assert r"\toprule" in source
    assert r"\textbf{4.70}" in source
    assert LATEX_OVERFULL_BOX not in compile_latex(source)


@pytest.mark.parametrize(
    ("arguments", "code", "expected_text"),
    [
        (["--dataset", "lettre"], 1, "choose from letter"),
        (["--seed", 7], 1, "seed 0"),
        (["--study", "nope"], 2, "Choose from degrees"),
        (["--study", "seeds"], 1, "reproduce run --study seeds"),
        (["--format", "xml"], 2, "markdown"),
    ],
)
def test_invalid_request_gives_a_one_line_error(cli, arguments, code, expected_text):
    StoredRun("letter").add_result("pca", 2, "svm", 11)
    [line] = cli("table", *arguments, code=code).output.splitlines()
    assert expected_text in line


def test_empty_store_gives_a_one_line_error(cli):
    [line] = cli("table", code=1).output.splitlines()
    assert "reproduce run" in line


def test_table_imports_no_numerical_library(cli):
    StoredRun("letter").add_result("pca", 2, "svm", 11).add_result("lda", 2, "svm", 12)
    command = [sys.executable, "-X", "importtime", "-m", "reproduce", "table", "--compare"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "tabulate" in imported
    assert not imported & {"numpy", "pandas", "matplotlib", "scipy", "sklearn"}
