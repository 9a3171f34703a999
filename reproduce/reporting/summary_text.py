"""A summary as headed statements, for the terminal and for the HTML page."""

import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from textwrap import TextWrapper

import numpy as np

from reproduce.formatting import (
    capitalize_first,
    format_count,
    format_list,
    format_p_value,
    format_quoted,
    join_with_and,
)
from reproduce.methods.registry import METHODS
from reproduce.results.loading import CVResult
from reproduce.results.names import format_model
from reproduce.stats.estimates import ERROR, METRIC_TITLES, SIGNIFICANCE_LEVEL
from reproduce.storage.records import FAILED, PENDING, Run
from reproduce.tabular.positive_class import compute_threshold, find_positive_class
from reproduce.tabular.summary import (
    Summary,
    get_selection_frequencies,
)

Statement = tuple[str, str]  # a heading and its text
_N_IMPORTANT_FEATURES, _MAX_OUTLIERS_LISTED = 5, 10
_WARNING_HEADINGS = {
    "no_signal": "Warning",
    "few_units": "Warning",
    "leakage": "Possible leakage",
    "confounder": "Confounder",
}
_SCHEMES = {
    "samples": "",
    "groups": " of whole groups",
    "within groups": " within groups",
    "between and within groups": " between and within groups",
}
_VERDICTS = {"gain": "Yes", "loss": "No, it costs accuracy", None: "No clear gain or loss"}


def render_summary(summary: Summary) -> str:
    """Return `summary` as text, with the headings in a column, wrapped to the terminal's width."""
    statements = list(iter_statements(summary))
    indent = max(len(heading) for heading, _ in statements) + 2
    width = max(shutil.get_terminal_size(fallback=(sys.maxsize, 0)).columns, 2 * indent)
    wrapper = TextWrapper(
        width, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )
    lines = [wrapper.fill(heading.ljust(indent) + text) for heading, text in statements]
    command = format_predict_command(summary)
    return "\n".join([*lines, f"{'Next':<{indent}}{command}    (or: reproduce report)"])


def format_predict_command(summary: Summary) -> str:
    return format_command(summary, "predict", "NEW.csv")


def format_command(summary: Summary, command: str, argument: str) -> str:
    """Return the command line that applies `command` to this summary's run."""
    run, store = summary.run, summary.recommended.store
    [latest] = store.latest_runs(run.dataset)
    option = f"--dataset={run.dataset}" if latest.id == run.id else f"--run={run.short_id}"
    return f"{store.complete_command(shlex.join(['reproduce', command, option]))} {argument}"


def iter_statements(summary: Summary) -> Iterator[Statement]:
    yield "Recommended", capitalize_first(summary.model)
    yield _describe_error(summary)
    yield from _describe_units(summary)
    yield from _describe_metrics(summary)
    yield "Decision rule", capitalize_first(describe_decision_rule(summary.recommended))
    yield "Permutation test", _describe_permutation_test(summary)
    yield from ((_WARNING_HEADINGS[w.kind], w.message) for w in summary.warnings)
    yield from _describe_outliers(summary)
    yield from _describe_pairing(summary)
    yield from _describe_importances(summary)
    if summary.has_signal:  # otherwise all models do equally badly
        yield from _describe_signature(summary)
        yield from _describe_dimensions(summary)
        yield from _describe_confusion(summary)
    yield from _describe_baselines(summary)
    yield "Validation", " ".join(_describe_validation(summary))


def describe_decision_rule(result: CVResult, threshold: float | None = None) -> str:
    """Return a phrase for how the model of `result` predicts a class from its probabilities.

    A user's `threshold` on the positive class replaces the model's own.
    """
    weights, positive = result.arrays.decision_weights, find_positive_class(result)
    comparison = "exceeds" if threshold is None else "is at least"
    threshold = compute_threshold(result) if threshold is None else threshold
    if threshold is not None and positive is not None:
        name = format_quoted([result.class_names[positive]])
        return f"{name} if its probability {comparison} {threshold:.6g}"
    if not weights.size:
        return "the classifier's own, which need not give the most probable class"
    if np.ptp(weights):
        return "the class with the highest ratio of probability to training frequency"
    return "the most probable class"


def _describe_error(summary: Summary) -> Statement:
    error, low, high, baseline, _ = summary.estimate
    text = f"{error:.1f}% (95% CI {low:.1f} to {high:.1f}); majority-class baseline {baseline:.1f}%"
    if summary.run.metric != ERROR:
        text += f"; unweighted error {summary.unweighted_error:.1f}%"
    source = "nested CV" if summary.run.test_scheme == "every fold" else "test set"
    return f"{capitalize_first(METRIC_TITLES[summary.run.metric])} ({source})", text


def _describe_units(summary: Summary) -> Iterator[Statement]:
    if summary.n_units < (n_samples := len(summary.predictions.labels)):
        text = (
            f"{summary.n_units:,} among {n_samples:,} test samples. The intervals and tests count "
            f"{describe_unit(summary.run)} once."
        )
        yield "Experimental units", text


def describe_unit(run: Run) -> str:
    """Return a phrase for the samples that make one experimental unit, if there are several."""
    if run.schema and (group := run.schema.find_column("group")):
        return f"the samples with the same {group.name} and class"
    return "a contiguous block of rows" if run.n_blocks else "a set of duplicate rows"


def _describe_confusion(summary: Summary) -> Iterator[Statement]:
    pair_counts = np.triu(summary.confusion_matrix + summary.confusion_matrix.T, 1)
    if summary.run.n_classes > 2 and pair_counts.max() > 1:
        pair = np.unravel_index(pair_counts.argmax(), pair_counts.shape)
        first, second = (repr(summary.recommended.class_names[code]) for code in pair)
        counts = f"{pair_counts.max():,} of the {pair_counts.sum():,} misclassified samples"
        yield "Most confused", f"{first} and {second}, with {counts}."


def _describe_metrics(summary: Summary) -> Iterator[Statement]:
    if auc := summary.auc_estimate:
        text = f"{auc.value:.3f} (95% CI {auc.low:.3f} to {auc.high:.3f}); chance level 0.5"
        n_folds = len(np.unique(summary.predictions.outer_folds))
        n_used = min(metrics.n_auc_folds for metrics in summary.metrics.classes if metrics.auc)
        if n_used < n_folds:
            text += f"; only {n_used} of {n_folds} folds had the classes to compute it"
        yield "AUC" if summary.run.n_classes == 2 else "AUC (macro average)", text
    if (positive := summary.positive_code) is None:
        return
    name = format_quoted([str(summary.positive_class)])
    hint = " (--positive changes it)" if summary.run.positive is None else ""
    yield "Positive class", name + hint
    metrics = summary.metrics.classes[positive]
    for heading, rate in ("Sensitivity", metrics.sensitivity), ("Specificity", metrics.specificity):
        if rate:
            yield (
                heading,
                f"{rate.value:.1%} (95% CI {100 * rate.low:.1f} to {100 * rate.high:.1f})",
            )


def _describe_permutation_test(summary: Summary) -> str:
    if not (test := summary.permutation_test):
        return "Not run. For a p-value, repeat the run with --permutations 199."
    count = "all " * test.is_exhaustive + format_count(len(test.null_errors), "permutation")
    null_model = ", with a nearest-centroid classifier" * (test.null_model == "centroid")
    text = f"{format_p_value(test.p_value)} ({count}{_SCHEMES[test.scheme]}{null_model})"
    if test.min_p_value > SIGNIFICANCE_LEVEL:
        return f"{text}: with so few, p cannot fall below {test.min_p_value:.2g}"
    if test.p_value <= SIGNIFICANCE_LEVEL:
        caveat = "" if summary.estimate.beats_baseline else ", though the CI reaches the baseline"
        return f"{text}: evidence of signal{caveat}"
    return text


def _describe_outliers(summary: Summary) -> Iterator[Statement]:
    if summary.outliers is None or not (analysis := summary.analysis):
        return
    text = "None, by the distances from a PCA model (T² and Q)."
    if summary.outliers:
        text = (
            f"{format_list(summary.outliers, _MAX_OUTLIERS_LISTED)}, by the distances from a PCA "
            "model (T² and Q). They were kept: check whether their measurement failed."
        )
    if summary.run.test_scheme == "given" and analysis.n_training_outliers:
        count = format_count(analysis.n_training_outliers, "outlier")
        text += f" The training table has {count}, which a run without --test names."
    yield "Outliers", text


def _describe_pairing(summary: Summary) -> Iterator[Statement]:
    if not (summary.run.schema and (group := summary.run.schema.find_column("group"))):
        return
    if summary.run.schema.is_paired:
        yield "Paired design", f"The mean of each {group.name} was subtracted from its samples."
    elif np.bincount(summary.predictions.design.unit_groups).min() > 1:
        text = (
            f"Each {group.name} has several classes. If that is a subject and not a batch, "
            "--paired subtracts its mean, which can lower the error."
        )
        yield "Paired design", text


def _describe_importances(summary: Summary) -> Iterator[Statement]:
    if not summary.analysis:
        return
    ranked = summary.ranked_features[:_N_IMPORTANT_FEATURES]
    ranked = ranked[summary.analysis.importances[ranked] > 0]
    names, sparse = summary.get_feature_names(ranked), summary.sparse_result
    note = "" if summary.has_signal else " (unreliable without signal)"
    if not note and sparse and (frequencies := get_selection_frequencies(sparse)) is not None:
        names = [f"{k} ({v:.0%})" for k, v in zip(names, frequencies[ranked], strict=True)]
        note = f". In brackets, the outer folds whose signature of {sparse.max_features} had it."
    if names:
        yield "Important features", ", ".join(names) + note


def _describe_signature(summary: Summary) -> Iterator[Statement]:
    if not (result := summary.sparse_result):
        return
    sizes = join_with_and(summary.signature_sizes)
    if summary.full_result and not summary.sufficient_signature:
        text = (
            f"No size tried ({sizes}) was within one standard error of all features in validation."
        )
    else:
        size = format_count(len(result.arrays.selected_features), "feature")
        outcome = (
            "were within one standard error of all features"
            if summary.sufficient_signature
            else "did best"
        )
        text = (
            f"{size} {outcome} in validation (sizes tried: {sizes}). The exported columns.csv "
            f"marks them, and predict --features {result.max_features} uses them."
        )
    yield "Signature", text


def _describe_dimensions(summary: Summary) -> Iterator[Statement]:
    """Yield the fewest dimensions that suffice, unless no reduced model does."""
    if not (smallest := summary.selection.smallest).is_reduced:
        return
    if smallest is not summary.recommended:
        text = f"{format_model(smallest)}, was within one standard error in validation."
    elif tried := sorted({r.dim for r in summary.candidates if r.dim < smallest.dim}):
        text = f"the models tried with fewer ({join_with_and(tried)}) did worse in validation."
    else:
        return
    yield "Fewest dimensions", f"{smallest.dim:,}: {text}"


def _describe_baselines(summary: Summary) -> Iterator[Statement]:
    if summary.has_signal and (comparison := summary.reduction_comparison):
        reduced, unreduced, p = comparison
        text = (
            f"{_VERDICTS[summary.reduction_effect]}: {reduced:.1f}% when selecting among reduced "
            f"models, and {unreduced:.1f}% among unreduced ones ({format_p_value(p)})."
        )
        yield "Does reducing help?", text
    for estimate, p in summary.find_better_boosting():
        text = (
            f"scikit-learn's histogram gradient boosting has {estimate.value:.1f}%, against "
            f"{summary.estimate.value:.1f}% ({format_p_value(p)}). If only accuracy matters, use "
            "it."
        )
        yield "Boosting is better", text


def _describe_validation(summary: Summary) -> Iterator[str]:
    run, fold_best = summary.run, summary.selection.fold_best
    if run.test_scheme != "every fold":
        test_size = format_count(run.n_test, "held-out test sample")
        yield f"Validation samples selected the model, and {test_size} scored it."
    else:
        n_agreeing = fold_best.count(summary.recommended)
        folds = f"{n_agreeing} of {len(fold_best)} outer folds"
        yield f"{folds} selected this model, each without its test samples."
        if not n_agreeing:
            [(name, _)] = Counter(map(format_model, fold_best)).most_common(1)
            yield f"With fewer samples, they most often selected {name}."
    if run.n_blocks and run.test_scheme == "given":
        yield "Validation used contiguous blocks, as adjacent rows may be dependent."
    elif run.n_blocks:
        yield "The folds are contiguous blocks of rows, as adjacent rows may be dependent."
    if any(name not in METHODS for result in summary.results for name in result.step_names):
        yield "Custom estimators are not stored, so they cannot be recommended."
    if n_missing := sum(result.status in (FAILED, PENDING) for result in summary.results):
        yield f"It may change, as {format_count(n_missing, 'configuration')} did not finish."
