"""The summary's wording, and the conditions under which each statement appears.

All tests share one run, and override the values of its `Summary` that a statement depends on.
"""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import reproduce
from reproduce.reporting.methods_text import render_methods
from reproduce.reporting.summary_text import iter_statements, render_summary
from reproduce.stats.estimates import BALANCED, ERROR, Estimate
from reproduce.stats.metrics import Rate
from reproduce.storage.records import FAILED, PENDING
from reproduce.storage.store import Store
from reproduce.tabular.analysis import Analysis, Confounder, PermutationTest
from reproduce.tabular.summary import Summary, load_summary

WARNING = "Warning"
RECOMMENDED = "Recommended"
NESTED_ERROR = "Error (nested CV)"
AUC = "AUC (macro average)"
CONFUSION = "Most confused"
LEAKAGE = "Possible leakage"
CONFOUNDER = "Confounder"
IMPORTANCES = "Important features"
SIGNATURE = "Signature"
RULE = "Decision rule"
PERMUTATIONS = "Permutation test"
DIMENSIONS = "Fewest dimensions"
REDUCTION = "Does reducing help?"
BOOSTING = "Boosting is better"
VALIDATION = "Validation"
DEFAULT_HEADINGS = [
    RECOMMENDED,
    NESTED_ERROR,
    RULE,
    PERMUTATIONS,
    DIMENSIONS,
    REDUCTION,
    VALIDATION,
]

LOW_ERROR_ESTIMATE = Estimate(5.0, 1.7, 13.7, 66.7)
CHANCE_ESTIMATE = Estimate(60.0, 50.0, 70.0, 66.7)
CONFUSION_MATRIX = np.array([[20, 0, 1], [0, 20, 2], [0, 3, 20]])


@pytest.fixture(scope="module")
def stored_summary(tmp_path_factory):
    codes = np.arange(90) % 3
    X = np.random.RandomState(0).normal(size=(90, 6)) + 3 * np.eye(3, 6)[codes]
    frame = pd.DataFrame(X).add_prefix("f").assign(kind=np.array(["ash", "elm", "oak"])[codes])
    results_dir = tmp_path_factory.mktemp("results")
    result = reproduce.run(
        frame,
        label="kind",
        reducers="lda,sparse-ist",
        dims=[1, 2],
        features=[2, 4],
        classifiers="svm",
        permutations=0,
        set={"svm.C": 1, "svm.width": 1},
        jobs=1,
        results_dir=results_dir,
    )
    return load_summary(Store(results_dir), result.runs[0])


@pytest.fixture
def results(stored_summary):
    return {(result.reducer, result.dim): result for result in stored_summary.results}


@pytest.fixture
def make_summary(stored_summary, results):
    """Return a factory of summaries that have only DEFAULT_HEADINGS, unless values are given."""

    def create_summary(run_fields=None, selection_fields=None, **attributes):
        best = results["lda", 2]
        selection = stored_summary.selection._replace(
            **{"best": best, "equivalent": [best], "fold_best": [best] * 5}
            | (selection_fields or {})
        )
        defaults = {
            "run": replace(stored_summary.run, **run_fields or {}),
            "selection": selection,
            "estimate": LOW_ERROR_ESTIMATE,
            "confusion_matrix": 30 * np.eye(3, dtype=int),
            "sparse_result": None,
            "auc_estimate": None,
            "analysis": None,
            "find_leaking_features": lambda self: [],
            "class_aucs": [],
        }
        summary = type("StubSummary", (Summary,), defaults)(
            stored_summary.results, stored_summary.candidates
        )
        vars(summary).update(attributes)
        return summary

    return create_summary


def get_statements(summary):
    return dict(iter_statements(summary))


def test_rendered_summary_starts_with_model_and_error_and_ends_with_command(
    make_summary, monkeypatch
):
    monkeypatch.setenv("COLUMNS", "10000")
    lines = render_summary(make_summary()).splitlines()
    assert lines[:2] == [
        "Recommended          LDA to 2 dimensions, then Gaussian SVM",
        "Error (nested CV)    5.0% (95% CI 1.7 to 13.7); majority-class baseline 66.7%",
    ]
    assert all(map(str.startswith, lines, DEFAULT_HEADINGS))
    assert len(lines) == len(DEFAULT_HEADINGS) + 1
    assert "reproduce predict --dataset=frame" in lines[-1]


@pytest.mark.parametrize(
    ("metric", "test_scheme", "heading"),
    [
        (ERROR, "every fold", "Error (nested CV)"),
        (BALANCED, "every fold", "Balanced error (nested CV)"),
        (ERROR, "given", "Error (test set)"),
        (BALANCED, "given", "Balanced error (test set)"),
        (ERROR, "one fold", "Error (test set)"),
    ],
)
def test_error_statement_names_metric_and_test_scheme(make_summary, metric, test_scheme, heading):
    summary = make_summary({"metric": metric, "test_scheme": test_scheme})
    statements = get_statements(summary)
    assert list(statements)[:2] == [RECOMMENDED, heading]
    unweighted_error = f"unweighted error {summary.unweighted_error:.1f}%"
    assert (unweighted_error in statements[heading]) == (metric == BALANCED)


def make_analysis(p_value=None, confounders=()):
    test = p_value and PermutationTest(
        observed=5.0, null_errors=(66.0,) * 99, p_value=p_value, scheme="within groups"
    )
    ones = np.ones(6)
    return Analysis(
        importances=np.array([0, 2, 0, 5, -1, 0.0]),
        effect_sizes=ones,
        p_values=ones,
        q_values=ones,
        highest_classes=np.zeros(6, int),
        univariate_errors=60 * ones,
        permutation_test=test,
        confounders=confounders,
    )


@pytest.mark.parametrize(
    ("estimate", "p_value", "has_signal"),
    [
        (LOW_ERROR_ESTIMATE, None, True),
        (CHANCE_ESTIMATE, None, False),
        (CHANCE_ESTIMATE, 0.01, True),
        (CHANCE_ESTIMATE, 0.2, False),
        (LOW_ERROR_ESTIMATE, 0.2, True),
    ],
)
def test_interval_or_permutation_test_decides_the_warning_and_features_are_always_listed(
    make_summary, estimate, p_value, has_signal
):
    summary = make_summary(estimate=estimate, analysis=make_analysis(p_value))
    statements = get_statements(summary)
    assert [warning.kind for warning in summary.warnings] == ["no_signal"] * (not has_signal)
    assert (WARNING not in statements) == (DIMENSIONS in statements) == has_signal
    assert statements[IMPORTANCES].startswith("f3, f1") and "f4" not in statements[IMPORTANCES]
    expected_text = f"p = {p_value:.3f} (99 permutations within" if p_value else "--permutations"
    assert expected_text in statements[PERMUTATIONS] and summary.p_value == p_value
    assert ("99 permutations of the units' labels within" in render_methods(summary)) == bool(
        p_value
    )


@pytest.mark.parametrize(
    ("auc", "p_value", "expected"),
    [
        (Rate(0.55, 0.4, 0.7), 0.2, "No evidence of signal"),
        (Rate(0.55, 0.4, 0.7), None, "The confidence intervals cannot tell"),
        (Rate(0.3, 0.2, 0.4), 0.2, "The confidence intervals cannot tell"),
        (Rate(0.7, 0.6, 0.8), 0.2, None),
    ],
)
def test_no_evidence_needs_a_test_and_no_class_whose_auc_differs_from_chance(
    make_summary, auc, p_value, expected
):
    aucs, analysis = [Rate(0.5, 0.4, 0.6), auc], make_analysis(p_value)
    summary = make_summary(estimate=CHANCE_ESTIMATE, class_aucs=aucs, analysis=analysis)
    warning = get_statements(summary).get(WARNING)
    assert warning.startswith(expected) if expected else warning is None


@pytest.mark.parametrize(
    ("source", "can_group", "normalize", "option"),
    [
        ("dropped", True, None, "--group 'my plate'"),
        ("sample sheet", False, None, None),
        ("row total", False, None, "--normalize total"),
        ("row total", False, "clr", None),
    ],
)
def test_confounder_warning_names_the_option_that_applies(
    make_summary, source, can_group, normalize, option
):
    confounder = Confounder(name="my plate", source=source, p_value=0, can_group=can_group)
    summary = make_summary({"normalize": normalize}, analysis=make_analysis(0.01, (confounder,)))
    [warning] = summary.warnings
    assert (warning.kind, warning.columns, warning.option) == ("confounder", ("my plate",), option)
    assert get_statements(summary)[CONFOUNDER] == warning.message
    assert (option or "") in warning.message


@pytest.mark.parametrize(
    ("run_fields", "phrase"),
    [
        ({"metric": BALANCED}, "weights inverse to the classes' frequencies"),
        ({"metric": BALANCED}, "class-weighted Brier score"),
        ({"normalize": "total"}, "divided by their sum"),
        ({"normalize": "clr"}, "centred log-ratios"),
        ({"one_standard_error_rule": False}, "The best model was selected"),
        ({"test_scheme": "given"}, "held out from the training samples"),
    ],
)
def test_methods_sentence_appears_only_if_it_ran(make_summary, run_fields, phrase):
    assert phrase not in render_methods(make_summary())
    assert phrase in render_methods(make_summary(run_fields))


@pytest.mark.parametrize(
    ("attributes", "heading", "expected_text"),
    [
        ({"auc_estimate": Rate(0.9126, 0.8, 0.95)}, AUC, "0.913 (95% CI 0.800 to 0.950)"),
        ({"confusion_matrix": CONFUSION_MATRIX}, CONFUSION, "'elm' and 'oak', with 5 of the 6"),
        (
            {"find_leaking_features": lambda: ["outcome"]},
            LEAKAGE,
            "'outcome' is nearly the label",
        ),
        (
            {"find_leaking_features": lambda: ["a", "b"]},
            LEAKAGE,
            "Each of 'a', 'b' is nearly the label",
        ),
        (
            {"find_better_boosting": lambda: [(Estimate(1.2, 0.5, 3.0, 66.7), 0.02)]},
            BOOSTING,
            "boosting has 1.2%, against 5.0% (p = 0.02",
        ),
    ],
    ids=["auc", "confusion", "one leaking feature", "two leaking features", "boosting"],
)
def test_optional_statement_appears_only_with_its_value(
    make_summary, attributes, heading, expected_text
):
    assert list(get_statements(make_summary())) == DEFAULT_HEADINGS
    statements = get_statements(make_summary(**attributes))
    assert expected_text in statements.pop(heading)
    assert list(statements) == DEFAULT_HEADINGS


@pytest.mark.parametrize(
    ("n_classes", "matrix"),
    [(2, [[20, 5], [5, 20]]), (3, [[20, 1, 0], [0, 20, 1], [0, 0, 20]])],
    ids=["two classes", "one error per pair"],
)
def test_confusion_statement_needs_three_classes_and_two_errors(make_summary, n_classes, matrix):
    summary = make_summary({"n_classes": n_classes}, confusion_matrix=np.array(matrix))
    assert list(get_statements(summary)) == DEFAULT_HEADINGS


def test_signature_is_the_smallest_size_that_does_as_well_as_all_features(
    make_summary, stored_summary
):
    small, large = stored_summary.signatures
    assert (small.max_features, large.max_features) == (2, 4)
    # Two features cannot tell three classes apart as well as their three markers do.
    assert stored_summary.sufficient_signature is stored_summary.sparse_result is large
    text = get_statements(stored_summary)[SIGNATURE]
    assert "sizes tried: 2 and 4" in text and "within one standard error" in text
    important = get_statements(stored_summary)[IMPORTANCES]
    assert all(f"{name} (100%)" in important for name in ("f0", "f1", "f2"))
    assert stored_summary.signature[:3] == ("f0", "f1", "f2")
    summary = make_summary(sufficient_signatures=[], sparse_result=large)
    assert get_statements(summary)[SIGNATURE].startswith("No size tried (2 and 4)")
    assert summary.signature is None


def test_dimension_statement_names_smallest_equivalent_model(make_summary, results):
    assert get_statements(make_summary())[DIMENSIONS].startswith(
        "2: the models tried with fewer (1)"
    )
    candidates = [results["none", 6], results["lda", 2]]
    assert DIMENSIONS not in get_statements(make_summary(candidates=candidates))
    summary = make_summary(selection_fields={"equivalent": [results["lda", 1]]})
    assert get_statements(summary)[DIMENSIONS].startswith("1: LDA to 1 dimension, then")


def test_dimension_and_reduction_statements_need_a_reduced_candidate(make_summary, results):
    summary = make_summary(candidates=[results["none", 6]])
    assert list(get_statements(summary)) == [*DEFAULT_HEADINGS[:4], VALIDATION]


@pytest.mark.parametrize(
    ("error_difference", "p_value", "estimate", "verdict"),
    [
        (-1, 0.04, LOW_ERROR_ESTIMATE, "Yes"),
        (1, 0.04, LOW_ERROR_ESTIMATE, "No, it costs accuracy"),
        (-1, 0.06, LOW_ERROR_ESTIMATE, "No clear gain or loss"),
        (1, 0.06, LOW_ERROR_ESTIMATE, "No clear gain or loss"),
    ],
)
def test_reduction_verdict_follows_sign_and_significance(
    make_summary, error_difference, p_value, estimate, verdict
):
    comparison = 10 + error_difference, 10, p_value
    text = get_statements(make_summary(estimate=estimate, reduction_comparison=comparison))[
        REDUCTION
    ]
    assert text.startswith(f"{verdict}: {10 + error_difference}.0% when selecting among reduced")
    assert f"10.0% among unreduced ones (p = {p_value}" in text


def test_statements_that_would_say_nothing_are_omitted(make_summary, results):
    assert REDUCTION not in get_statements(make_summary(estimate=CHANCE_ESTIMATE))
    unreduced = {"best": results["none", 6], "equivalent": []}
    assert DIMENSIONS not in get_statements(make_summary(selection_fields=unreduced))


VALIDATION_PHRASES = {
    "nested": "each without its test samples",
    "test set": "37 held-out test samples",
    "agreement": "5 of 5 outer folds selected",
    "disagreement": "most often selected LDA to 1 dimension",
    "block folds": "The folds are contiguous blocks",
    "block validation set": "Validation used contiguous blocks",
    "custom estimator": "Custom estimators are not stored",
    "incomplete": "2 configurations did not finish",
}


def find_validation_phrases(summary):
    text = get_statements(summary)[VALIDATION]
    return {name for name, phrase in VALIDATION_PHRASES.items() if phrase in text}


@pytest.mark.parametrize(
    ("test_scheme", "n_blocks", "expected"),
    [
        ("every fold", 0, {"nested", "agreement"}),
        ("every fold", 10, {"nested", "agreement", "block folds"}),
        ("one fold", 0, {"test set"}),
        ("given", 0, {"test set"}),
        ("given", 10, {"test set", "block validation set"}),
    ],
)
def test_validation_statement_describes_splits(make_summary, test_scheme, n_blocks, expected):
    summary = make_summary({"test_scheme": test_scheme, "n_blocks": n_blocks, "n_test": 37})
    assert find_validation_phrases(summary) == expected


def test_validation_statement_names_most_frequent_model_if_no_fold_agrees(make_summary, results):
    fold_best = [results["none", 6]] * 2 + [results["lda", 1]] * 3
    summary = make_summary(selection_fields={"fold_best": fold_best})
    assert find_validation_phrases(summary) == {"nested", "disagreement"}


def test_validation_statement_reports_custom_estimators_and_unfinished_results(
    make_summary, results
):
    stored, template = list(results.values()), results["lda", 1]
    summary = make_summary(results=[*stored, replace(template, reducer="package:Reducer")])
    assert find_validation_phrases(summary) == {"nested", "agreement", "custom estimator"}
    unfinished = [replace(template, status=status) for status in (FAILED, PENDING)]
    summary = make_summary(results=[*stored, *unfinished])
    assert find_validation_phrases(summary) == {"nested", "agreement", "incomplete"}
