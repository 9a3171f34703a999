"""A paragraph for the methods section of a paper, written from a stored run."""

from collections.abc import Iterator

from reproduce.formatting import (
    capitalize_first,
    format_count,
    format_p_value,
    join_distinct,
    join_with_and,
)
from reproduce.io.schema import SVMLIGHT, Schema
from reproduce.methods.registry import METHODS, PREPARE
from reproduce.reporting.formats.markdown import escape_markdown
from reproduce.reporting.provenance import list_origins
from reproduce.reporting.references import REFERENCES
from reproduce.reporting.summary_text import describe_decision_rule, describe_unit
from reproduce.reporting.tables.notes import describe_limits, iter_search_notes
from reproduce.results.loading import CVResult, group_results
from reproduce.results.names import format_best_params, format_model, format_seeds
from reproduce.stats.estimates import ERROR, METRIC_TITLES
from reproduce.stats.metrics import Rate
from reproduce.stats.outliers import LIMIT_LEVEL
from reproduce.storage.records import Run
from reproduce.tabular.analysis.results import CONFOUNDER_LEVEL, REVISION, count_vip_components
from reproduce.tabular.summary import Summary

# Each is the revision of the preprocessor that introduced the behaviour in its name.
_VARIANCE_FLOOR_REVISION = 3
_SIMPLE_REPLACEMENT_REVISION = _VALUE_INDICATOR_REVISION = 4
_PERMUTED_LABELS = {
    "samples": "the samples' labels",
    "groups": "the labels of whole groups",
    "within groups": "the units' labels within each group",
    "between and within groups": "the units' labels among one-class groups and within the others",
}
# By a feature's role: its test if all units are exchangeable, and its test within blocks.
_UNIVARIATE_TESTS = {
    "number": (
        "the Kruskal-Wallis test for numbers (Kruskal and Wallis, 1952; effect size ε²)",
        "the generalized Friedman test for numbers (Prentice, 1979; effect size Kendall's W)",
    ),
    "category": (
        "the (N − 1) chi-squared test for categories (Campbell, 2007; effect size Cramér's V²)",
        "the generalized Cochran-Mantel-Haenszel test for categories (Landis and others, 1978)",
    ),
}
_NULL_MODELS = {
    "selected": "the model that each outer fold had selected, refitted with fixed hyperparameters, "
    "balanced class weights and no calibration, after preprocessing all samples",
    "centroid": "a cross-validated nearest-centroid classifier",
    "fixed": "the model's fixed predictions for the test samples",
}


def render_methods(summary: Summary) -> str:
    """Return the methods paragraph of `summary` and its references, as Markdown."""
    run, done = summary.run, [result for result in summary.results if result.is_done]
    assert run.schema
    used = {name for result in done for name in result.step_names}
    references = [method.reference for name, method in METHODS.items() if name in used]
    [origin] = list_origins(done)
    sentences = [
        *_describe_data(run, run.schema),
        *_describe_preprocessing(summary, run.schema),
        *_describe_folds(summary, run.schema),
        *_describe_models([result for result in done if not result.apart] or done),
        *_describe_selection(summary),
        *_describe_final_model(summary.recommended),
        *_describe_estimates(summary),
        *_describe_intervals(summary),
        *_describe_permutation_test(summary),
        *_describe_features(summary),
        *_describe_signature(summary),
        *_describe_confounders(summary),
        *_describe_projections(summary),
        *_describe_score_plots(done),
        f"The software was {'; '.join(origin.software)}.",
        "It builds on scikit-learn (Pedregosa and others, 2011).",
    ]
    text = " ".join(sentences)
    references += [reference for citation, reference in REFERENCES.items() if citation in text]
    cited = dict.fromkeys(filter(None, references))
    lines = "\n".join(f"- {escape_markdown(reference)}" for reference in cited)
    return f"## Methods\n\n{escape_markdown(text)}\n\n## References\n\n{lines}\n"


def _describe_data(run: Run, schema: Schema) -> Iterator[str]:
    yield (
        f"The table had {format_count(run.n_train, 'labelled sample')} in {run.n_classes:,} "
        f"classes, and {format_count(run.n_features, 'column')} served as features."
    )
    if excluded := [column.name for column in schema.columns if column.role == "left out"]:
        yield f"We left out {join_distinct(excluded)}."


def _describe_preprocessing(summary: Summary, schema: Schema) -> Iterator[str]:
    run, scaled = summary.run, summary.run.scaled
    if sentinels := sorted({value for feature in schema.features for value in feature.sentinels}):
        codes = join_with_and(f"{value:g}" for value in sentinels)
        yield f"In some features, {codes} stood for a missing value."
    revision = summary.recommended.revisions.get(PREPARE, 0)
    if run.normalize == "total":
        yield "Each sample's measurements were divided by their sum."
    elif run.normalize:
        zero = "half the least positive training value"
        if revision >= _SIMPLE_REPLACEMENT_REVISION:
            zero = (
                "0.65 times the sample's least positive value (Martín-Fernández and others, 2003)"
            )
        yield (
            "Each sample's measurements were replaced by their centred log-ratios (Aitchison, "
            f"1982), with zeros set to {zero}."
        )
    if schema.is_paired:
        yield (
            "Each subject's mean was subtracted from its samples' measurements, as in a multilevel "
            "analysis (Westerhuis and others, 2010)."
        )
    if schema.layout.format == SVMLIGHT:
        if scaled:
            yield "Each feature was divided by its largest magnitude in the training set."
        return
    if scaled and any(feature.role == "number" for feature in schema.features):
        has_floor = revision >= _VARIANCE_FLOOR_REVISION
        yield (
            "Each number x was replaced by asinh((x − m) / 2d), where m is its feature's median "
            "and d the median of the non-zero distances from m, and was then standardised"
            f"{' (to less than unit variance if nearly constant)' * has_floor}."
        )
        if revision >= _VALUE_INDICATOR_REVISION:
            yield (
                "A value that recurred far from the rest of its feature, if there was one, got an "
                "indicator and was imputed."
            )
    if any(feature.role == "category" for feature in schema.features):
        yield "Categories were one-hot encoded."
    if any(feature.missing_fraction for feature in schema.features):
        yield "Missing numbers were imputed with the mean, and a missing indicator was added."
    yield "Every step was fitted on training samples only."


def _describe_folds(summary: Summary, schema: Schema) -> Iterator[str]:
    run, groups = summary.run, summary.predictions.groups
    test_size = format_count(run.n_test, "sample")
    folds = f"{run.n_folds} stratified folds ({format_seeds(run)})"
    yield {
        "given": f"The models were tested on a separate table of {test_size}.",
        "every fold": "The models were tested by nested cross-validation (Varma and Simon, 2006) "
        f"in {folds}.",
        "one fold": f"The models were tested on {run.n_test:,} samples, one of {folds}.",
    }[run.test_scheme]
    if group := schema.find_column("group"):
        yield f"Samples with the same {group.name} stayed in one fold."
    if run.n_blocks:
        yield "Each fold held a contiguous block of rows of each class."
    elif not group and len(set(groups.tolist())) < len(groups):
        yield "Duplicate samples stayed in one fold."
    if run.test_scheme == "every fold":
        yield (
            "Within each outer fold, validation samples were held out from its training samples, "
            "and so were distinct from its test samples; they were test samples of other folds."
        )
    else:
        yield "Validation samples were held out from the training samples."


def _describe_models(results: list[CVResult]) -> Iterator[str]:
    """Yield the sentences that list the models of `results` and their hyperparameter searches.

    Reducers share a clause only if they were run with the same dimensions and classifier.
    """
    models, titles = [], dict[str, list[str]]()
    if unreduced := dict.fromkeys(r.classifier_title for r in results if not r.is_reduced):
        models.append(f"{join_with_and(unreduced)} on all features")
    reduced = (result for result in results if result.is_reduced)
    for title, group in group_results(reduced, lambda result: result.reducer_title).items():
        by_classifier = group_results(group, lambda result: result.classifier_title)
        for classifier, cells in by_classifier.items():
            dims = sorted({result.dim for result in cells})
            text = join_with_and(dims).replace(" and ", " or ")
            key = f"to {text} dimension{'s' * (dims != [1])}, followed by {classifier}"
            titles.setdefault(key, []).append(title)
    models += [f"{join_with_and(names)} {key}" for key, names in titles.items()]
    yield f"We evaluated {'; '.join(models)}."
    yield from (note.text for note in iter_search_notes(results))
    yield from describe_limits(results)


def _describe_selection(summary: Summary) -> Iterator[str]:
    run, candidates = summary.run, summary.candidates
    if run.metric != ERROR:
        yield "Methods that accept class weights had weights inverse to the classes' frequencies."
    criterion = f"their {METRIC_TITLES[run.metric]}"
    if all(candidate.has_brier_scores for candidate in candidates):
        weighted = "class-weighted " * (run.metric != ERROR)
        criterion = f"the {weighted}Brier score of their calibrated probabilities (Brier, 1950)"
    yield f"Candidates were compared on validation samples by {criterion}."
    if len(candidates) > 1 and run.one_standard_error_rule:
        yield (
            "The simplest model within one standard error of the best was selected (Breiman and "
            "others, 1984), with a tolerance of at least the loss of one undecided prediction."
        )
    elif len(candidates) > 1:
        yield "The best model was selected."
    selectable = {candidate.classifier for candidate in candidates}
    if baselines := [
        r.classifier_title for r in summary.unreduced if r.classifier not in selectable
    ]:
        yield f"{capitalize_first(join_distinct(baselines))} served only as a baseline."


def _describe_final_model(result: CVResult) -> Iterator[str]:
    params = format_best_params(result)
    yield f"The final model was {format_model(result)}{params and f' ({params})'}."
    if result.arrays.calibration_slope.size:
        yield (
            "Probabilities came from temperature scaling of the classifier's scores on validation "
            "samples (Guo and others, 2017). Given ten experimental units for each, it also fitted "
            "class biases, shrunk towards zero (Alexandari and others, 2020)."
        )
    if result.arrays.decision_weights.size:
        yield f"The prediction was {describe_decision_rule(result)}."
    else:
        yield "The classifier predicted by its own rule, not by probabilities."


def _format_percentage(rate: Rate) -> str:
    return f"{rate.value:.1%} ({100 * rate.low:.1f} to {100 * rate.high:.1f})"


def _describe_estimates(summary: Summary) -> Iterator[str]:
    run, estimate, classes = summary.run, summary.estimate, summary.recommended.class_names
    definition = "" if run.metric == ERROR else ", the mean of the classes' error rates,"
    yield (
        f"On test samples, the {METRIC_TITLES[run.metric]}{definition} of this whole procedure was "
        f"{estimate.value:.1f}% (95% CI {estimate.low:.1f} to {estimate.high:.1f}), against "
        f"{estimate.baseline:.1f}% for the majority-class baseline."
    )
    if (n_repeats := len(summary.selection.predictions)) > 1:
        yield f"That is the mean of {n_repeats} repeats; the other metrics are the first repeat's."
    if (positive := summary.positive_code) is not None:
        metrics = summary.metrics.classes[positive]
        if metrics.sensitivity and metrics.specificity:
            yield (
                f"For the class {classes[positive]}, sensitivity was "
                f"{_format_percentage(metrics.sensitivity)} and specificity "
                f"{_format_percentage(metrics.specificity)}."
            )
    if auc := summary.auc_estimate:
        averages = ["the outer folds"] * (run.test_scheme == "every fold")
        averages += ["the classes, each against the rest"] * (run.n_classes > 2)
        averaging = f", averaged over {' and '.join(averages)}," if averages else ""
        yield (
            f"The area under the ROC curve (AUC){averaging} was {auc.value:.3f} "
            f"({auc.low:.3f} to {auc.high:.3f})."
        )


def _describe_intervals(summary: Summary) -> Iterator[str]:
    predictions = summary.predictions
    if summary.n_units < len(predictions.labels):
        yield (
            f"There were {summary.n_units:,} experimental units, each "
            f"{describe_unit(summary.run)}. Units of m samples each counted as (Σm)² / Σm² "
            "independent ones."
        )
    yield (
        "The error's confidence interval is the Wilson score interval (Wilson, 1927) for an "
        "effective sample size. With w a class's weight in the error e, n its number of "
        "independent test samples and r its error rate, that size is the lesser of 1 / Σ(w²/n) "
        "(Kish, 1965) and e(1 − e) / Σ(w²r(1 − r)/n) (Korn and Graubard, 1998)."
    )
    if (factor := predictions.variance_factor) > 1:
        yield (
            f"For the correlation between folds, every sample size was divided by {factor:.4g}, "
            "which is 1 + k/(k − 1) for k folds (Nadeau and Bengio, 2003)."
        )
    if len(summary.selection.predictions) > 1:
        yield "The t margin of the repeats' errors was added to each side in quadrature."
    if summary.positive_code is not None:
        yield "Sensitivity and specificity have Wilson score intervals too."
    if summary.auc_estimate:
        averaging = ", with the classes' bounds averaged" * (summary.run.n_classes > 2)
        yield f"The AUC's is a score interval (Newcombe, 2006, method 5){averaging}."


def _describe_permutation_test(summary: Summary) -> Iterator[str]:
    if not (summary.analysis and (test := summary.permutation_test)):
        return
    count = "all " * test.is_exhaustive + format_count(len(test.null_errors), "permutation")
    yield (
        "A permutation test (Ojala and Garriga, 2010) took the balanced error of "
        f"{_NULL_MODELS[test.null_model]}, under {count} of {_PERMUTED_LABELS[test.scheme]}. "
        f"It gave {format_p_value(test.p_value)}."
    )
    if summary.analysis.revision == REVISION:
        yield (
            f"The same statistic was {test.observed:.1f}% under the true labels. The N "
            "permutations were drawn without replacement, and p is (b + 1) / (N + 1), where b "
            "counts those with an error as low (Phipson and Smyth, 2010)."
        )


def _describe_features(summary: Summary) -> Iterator[str]:
    if not (analysis := summary.analysis):
        return
    if analysis.revision != REVISION:
        yield "An earlier release analyzed the features. Repeat the run to have its methods listed."
        return
    yield (
        "A feature's importance is its mean absolute attribution to the classification margin, by "
        "integrated gradients (Sundararajan and others, 2017), for test samples and the model "
        "selected without them. Each fold's importances were scaled to sum to 1, and then averaged."
    )
    roles, has_blocks = {f.role for f in summary.run.features}, "within" in analysis.univariate_unit
    tests = [texts[has_blocks] for role, texts in _UNIVARIATE_TESTS.items() if role in roles]
    yield (
        f"Features were also tested singly, by {join_with_and(tests)}, without missing values. The "
        "q-values control the false discovery rate (Benjamini and Hochberg, 1995)."
    )
    if analysis.univariate_unit != "samples":
        yield "Those tests took the mean of each experimental unit as one observation."
    if has_blocks:
        yield "Each group with several classes was a block, and the other groups were one more."


def _describe_signature(summary: Summary) -> Iterator[str]:
    if not (result := summary.sparse_result):
        return
    yield (
        f"Signatures of {join_with_and(summary.signature_sizes)} features were selected by "
        f"{result.reducer_title}, on the training samples of each split."
    )
    size = format_count(len(result.arrays.selected_features), "feature")
    if summary.sufficient_signature and summary.has_signal:
        yield f"One of {size} was within one standard error of all features in validation."
    elif summary.full_result and summary.has_signal:
        yield "None was within one standard error of all features in validation."


def _describe_confounders(summary: Summary) -> Iterator[str]:
    if summary.analysis and (confounders := summary.analysis.confounders):
        names = ("the row total" if c.source == "row total" else c.name for c in confounders)
        yield (
            f"The class was also associated with {join_distinct(names)}, a sign of confounding "
            f"(Bonferroni-adjusted p < {CONFOUNDER_LEVEL}, and at least a medium effect; Cohen, "
            "1988)."
        )


def _describe_projections(summary: Summary) -> Iterator[str]:
    if not ((analysis := summary.analysis) and summary.outliers is not None):
        return
    yield (
        "Variable importance in projection (VIP; Wold and others, 2001) is from a PLS-DA with "
        f"{count_vip_components(summary.run.n_classes)} components, of all preprocessed training "
        "samples."
    )
    source = "the training samples" if summary.run.test_scheme == "given" else "the other folds"
    yield (
        "Each sample's Hotelling's T² and squared residual distance Q (Jackson and Mudholkar, "
        f"1979) are from a PCA of {source}, with {len(analysis.pca_variances)} components. Their "
        f"{LIMIT_LEVEL:.1%} limits follow from the median and the MAD of the cube roots of the "
        "distinct training samples' out-of-fold distances, as in ROBPCA (Hubert and others, 2005). "
        f"The limits were exceeded by {format_count(len(summary.outliers), 'sample')}, and none "
        "was removed."
    )


def _describe_score_plots(results: list[CVResult]) -> Iterator[str]:
    # Earlier releases aligned the folds differently, and stored no class covariances.
    if any(result.arrays.class_covariances.size for result in results):
        yield (
            "A supervised reducer's score plot shows out-of-fold scores, with each fold aligned to "
            "the final model by an orthogonal Procrustes rotation (Schönemann, 1966). An "
            "unsupervised reducer was fitted on all samples for its plot."
        )
