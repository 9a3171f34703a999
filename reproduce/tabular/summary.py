"""The conclusions of a run on a user's table: which model, its error, and what else was found."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from reproduce.errors import ReproduceError
from reproduce.methods.registry import BOOSTING, MAX_FEATURES
from reproduce.model_selection.selection import find_within_one_standard_error
from reproduce.results.loading import (
    CVResult,
    filter_study,
    group_results,
    load_results,
)
from reproduce.results.names import format_model
from reproduce.results.selection import (
    ModelSelection,
    compute_validation_losses,
    find_candidates,
    select_model,
)
from reproduce.stats.estimates import ERROR, SIGNIFICANCE_LEVEL, Estimate, estimate_error
from reproduce.stats.losses import Losses
from reproduce.stats.metrics import Metrics, Rate, compute_metrics
from reproduce.stats.outliers import Distances
from reproduce.stats.predictions import Predictions, pool_losses
from reproduce.storage.records import Run
from reproduce.storage.store import Store
from reproduce.tabular.analysis.results import Analysis, PermutationTest, load_analysis
from reproduce.tabular.identifiers import find_identifier
from reproduce.tabular.positive_class import compute_threshold, find_positive_class
from reproduce.tabular.summary_warnings import SummaryWarning, iter_warnings

# A feature is nearly the label if its own error is at most this fraction of the baseline's, and if
# its q-value shows that chance does not explain that.
_MAX_LEAK_ERROR_FRACTION, _MAX_LEAK_Q_VALUE = 0.05, 0.001
PROBABILITY_DECIMALS = 6
_DOCUMENTED_ATTRIBUTES = (
    "model",
    "metric",
    "error",
    "error_ci",
    "baseline_error",
    "auc",
    "auc_ci",
    "n_units",
    "p_value",
    "observed_error",
    "null_errors",
    "positive_class",
    "threshold",
    "signature",
    "outliers",
    "warnings",
)


@dataclass(frozen=True, eq=False)
class Summary:
    """What a run on your table found. The printed summary, the report and the exports render it.

    Its estimates are nested: they score the model that each outer fold selected for itself. Errors
    are in %, and intervals are at 95%. A value is None if it does not apply, or if the run did not
    compute it. These attributes are the keys of summary.json; any other may change in a release.

    Attributes
    ----------
    model : str
        The recommended model.
    metric : {"error", "balanced"}
        Whether the errors weight each sample or each class equally.
    error, error_ci : float, and a pair of floats
        The error of the whole model selection on test samples, and its confidence interval.
    baseline_error : float
        The error of always predicting the majority class.
    auc, auc_ci : float, and a pair of floats
        The mean of the outer folds' AUCs, for the positive class or averaged over the classes.
    n_units : int
        The number of experimental units among the test samples. A unit is a group's samples of one
        class or, without groups, a sample.
    p_value, observed_error, null_errors : float, float, and a tuple of floats
        The permutation test's p-value, and its balanced errors on the true and on permuted labels.
    positive_class, threshold : str, and float
        With two classes, `positive_class` is predicted if its probability exceeds `threshold`.
    signature : tuple of str
        The fewest features whose validation loss was within one standard error of all features'.
    outliers : tuple of str
        The samples of the tested table whose T² or Q is above its limit. Each is given by its
        identifier or, without one, as in "row 12".
    warnings : tuple of SummaryWarning
        The reasons to distrust the result.
    """

    results: list[CVResult]  # of one run's table
    candidates: list[CVResult]  # those of the results that can be recommended

    def to_dict(self) -> dict[str, object]:
        """Return the documented attributes by name, as summary.json has them."""
        return {name: getattr(self, name) for name in _DOCUMENTED_ATTRIBUTES}

    def __repr__(self) -> str:
        return f"Summary({', '.join(f'{k}={v!r}' for k, v in self.to_dict().items())})"

    @property
    def model(self) -> str:
        return format_model(self.recommended)

    @property
    def metric(self) -> str:
        return self.run.metric

    @property
    def error(self) -> float:
        return self.estimate.value

    @property
    def error_ci(self) -> tuple[float, float]:
        return self.estimate.low, self.estimate.high

    @property
    def baseline_error(self) -> float:
        return self.estimate.baseline

    @property
    def auc(self) -> float | None:
        return self.auc_estimate and self.auc_estimate.value

    @property
    def auc_ci(self) -> tuple[float, float] | None:
        return self.auc_estimate and self.auc_estimate[1:]

    @property
    def n_units(self) -> int:
        return self.predictions.design.n_units

    @property
    def p_value(self) -> float | None:
        return self.permutation_test.p_value if self.permutation_test else None

    @property
    def observed_error(self) -> float | None:
        return self.permutation_test.observed if self.permutation_test else None

    @property
    def null_errors(self) -> tuple[float, ...]:
        return self.permutation_test.null_errors if self.permutation_test else ()

    @property
    def positive_class(self) -> str | None:
        code = self.positive_code
        return None if code is None else self.recommended.class_names[code]

    @property
    def threshold(self) -> float | None:
        return compute_threshold(self.recommended)

    @property
    def signature(self) -> tuple[str, ...] | None:
        if not ((result := self.sufficient_signature) and self.has_signal):
            return None
        return tuple(self.get_feature_names(result.arrays.selected_features))

    @cached_property
    def outliers(self) -> tuple[str, ...] | None:
        rows = self.recommended.store.load_table_rows(self.run)
        if not (self.distances and rows and rows.numbers and self.run.schema):
            return None
        name = find_identifier(self.run.schema, rows)
        names = rows.columns[name] if name else [f"row {number}" for number in rows.numbers]
        return tuple(
            names[i] for i in np.compress(self.distances.is_outlier, rows.sample_positions)
        )

    @property
    def distances(self) -> Distances | None:
        """The T² and Q of each labelled sample of the tested table."""
        if not ((analysis := self.analysis) and analysis.t2.size):
            return None
        return Distances(analysis.t2, analysis.q_residual, *analysis.distance_limits.tolist())

    @property
    def sample_labels(self) -> np.ndarray | None:
        """The class codes of the samples in `distances`."""
        return self.analysis.sample_labels if self.analysis else None

    @cached_property
    def warnings(self) -> tuple[SummaryWarning, ...]:
        return tuple(iter_warnings(self))

    @property
    def run(self) -> Run:
        return self.results[0].run

    @cached_property
    def selection(self) -> ModelSelection:
        return select_model(self.candidates)

    @property
    def recommended(self) -> CVResult:
        return self.selection.best

    @property
    def predictions(self) -> Predictions:
        """The test samples' predictions in the first repeat."""
        return self.selection.predictions[0]

    @cached_property
    def losses(self) -> Losses:
        return pool_losses(self.selection.predictions, self.run.metric)

    @cached_property
    def estimate(self) -> Estimate:
        """The nested cross-validation error, or the error on the test set."""
        repeats, metric = self.selection.predictions, self.run.metric
        estimate = estimate_error([p.compute_scores(p.labels)[metric] for p in repeats])
        return estimate._replace(baseline=self.recommended.estimate.baseline)

    @cached_property
    def analysis(self) -> Analysis | None:
        return load_analysis(self.recommended.store, self.run, self.selection)

    @property
    def permutation_test(self) -> PermutationTest | None:
        return self.analysis.permutation_test if self.analysis else None

    @property
    def has_signal(self) -> bool:
        """Whether the permutation test or a confidence interval shows better than chance."""
        return (
            (self.p_value is not None and self.p_value <= SIGNIFICANCE_LEVEL)
            or self.estimate.beats_baseline
            or any(auc.low > 0.5 for auc in self.class_aucs)
        )

    @property
    def class_aucs(self) -> list[Rate]:
        return [metrics.auc for metrics in self.metrics.classes if metrics.auc]

    @property
    def unweighted_error(self) -> float:
        return pool_losses(self.selection.predictions, ERROR).mean

    @cached_property
    def confusion_matrix(self) -> np.ndarray:
        return self.predictions.compute_confusion_matrix(self.run.n_classes)

    @cached_property
    def confusion_percentages(self) -> np.ndarray:
        """The confusion matrix in % of each true class, so that its diagonal is the recall."""
        with np.errstate(invalid="ignore"):  # NaN for a class without test samples
            return 100 * self.confusion_matrix / self.confusion_matrix.sum(axis=1, keepdims=True)

    @cached_property
    def probabilities(self) -> np.ndarray | None:
        """The test samples' class probabilities, if the models were calibrated.

        They are rounded as in the exports, so that the metrics can be computed again from those.
        """
        folds = self.predictions.outer_folds
        parts = [r.arrays.probabilities for r in self.selection.fold_best[: folds.max() + 1]]
        if not all(part.size for part in parts):
            return None
        stacked = np.vstack([part[folds == index] for index, part in enumerate(parts)])
        return stacked.astype(float).round(PROBABILITY_DECIMALS)

    @cached_property
    def positive_code(self) -> int | None:
        return find_positive_class(self.recommended)

    @cached_property
    def metrics(self) -> Metrics:
        return compute_metrics(self.predictions, self.probabilities, self.run.n_classes)

    @property
    def auc_estimate(self) -> Rate | None:
        """The mean of the outer folds' AUCs: the positive class's of two, or the macro average."""
        if self.run.n_classes == 2 and self.positive_code is not None:
            return self.metrics.classes[self.positive_code].auc
        return self.metrics.macro_auc

    @property
    def unreduced(self) -> list[CVResult]:
        return [result for result in self.results if result.is_done and not result.is_reduced]

    @cached_property
    def reduction_comparison(self) -> tuple[float, float, float] | None:
        """The errors of selecting among reduced and among unreduced models, and a p-value.

        Each side is selected on validation samples, like the recommended model.
        """
        sides = group_results(self.candidates, lambda result: result.is_reduced)
        if len(sides) < 2:
            return None
        reduced, unreduced = (
            pool_losses(select_model(sides[is_reduced]).predictions, self.run.metric)
            for is_reduced in (True, False)
        )
        return reduced.mean, unreduced.mean, reduced.compute_p_different(unreduced)

    @property
    def reduction_effect(self) -> Literal["gain", "loss"] | None:
        """The significant effect of reducing. A gain counts only with evidence of signal."""
        if not (comparison := self.reduction_comparison) or comparison[2] >= SIGNIFICANCE_LEVEL:
            return None
        if comparison[0] > comparison[1]:
            return "loss"
        return "gain" if self.has_signal else None

    def find_better_boosting(self) -> Iterator[tuple[Estimate, float]]:
        """Yield the estimate and p-value of gradient boosting, if it is significantly better."""
        for result in (result for result in self.unreduced if result.classifier == BOOSTING):
            p, estimate = result.losses.compute_p_different(self.losses), result.estimate
            is_lower = estimate.value < self.estimate.value and estimate.beats_baseline
            if p < SIGNIFICANCE_LEVEL and is_lower:
                yield estimate, p

    def find_leaking_features(self) -> list[str]:
        """Return the names of the features that are nearly the label, the closest first."""
        stored = next((r.arrays for r in self.unreduced if r.arrays.univariate_errors.size), None)
        if analysis := self.analysis:
            features = np.argsort(analysis.univariate_errors, kind="stable")
            # A feature that gives the class away by being missing has no q-value, and stays.
            features = features[~(analysis.q_values[features] >= _MAX_LEAK_Q_VALUE)]
            errors = analysis.univariate_errors[features]
        elif stored:
            features, errors = stored.univariate_features, stored.univariate_errors
        else:
            return []
        is_leak = errors <= _MAX_LEAK_ERROR_FRACTION * self.estimate.baseline
        return self.get_feature_names(features[is_leak]) if self.run.n_features > 1 else []

    @cached_property
    def ranked_features(self) -> np.ndarray:
        """The indices of all features, most important first if the run ranked them."""
        if self.analysis:
            return self.analysis.ranking
        ranked = self.linear_result.arrays.ranked_features if self.linear_result else np.empty(0)
        return np.r_[ranked, np.setdiff1d(np.arange(self.run.n_features), ranked)].astype(int)

    @cached_property
    def signatures(self) -> list[CVResult]:
        """The best result for each signature size, in ascending order of size."""
        sparse = [result for result in self.candidates if result.arrays.selected_features.size]
        by_size = group_results(sparse, lambda result: result.max_features or 0)
        return [select_model(by_size[size]).best for size in sorted(by_size)]

    @property
    def signature_sizes(self) -> list[int]:
        """The sizes that were tried, as configurations or in a hyperparameter search."""
        grids = (r.param_grid.get(MAX_FEATURES, [r.max_features]) for r in self.signatures)
        return sorted({size for grid in grids for size in grid if isinstance(size, int)})

    @cached_property
    def full_result(self) -> CVResult | None:
        """The best result that uses all features."""
        full = [result for result in self.candidates if not result.arrays.selected_features.size]
        return select_model(full).best if full else None

    @cached_property
    def sufficient_signatures(self) -> list[CVResult]:
        """The signatures whose validation loss is within one standard error of `full_result`'s."""
        subsets = [
            r for r in self.signatures if len(r.arrays.selected_features) < self.run.n_features
        ]
        if not (subsets and self.full_result):
            return []
        reference, *losses = compute_validation_losses([self.full_result, *subsets])
        return [subsets[index] for index in find_within_one_standard_error(reference, losses)]

    @property
    def sufficient_signature(self) -> CVResult | None:
        """The smallest signature that does as well as all features."""
        return next(iter(self.sufficient_signatures), None)

    @cached_property
    def sparse_result(self) -> CVResult | None:
        """The signature whose features are reported: `sufficient_signature`, or else the best."""
        return self.sufficient_signature or (
            select_model(self.signatures).best if self.signatures else None
        )

    @cached_property
    def linear_result(self) -> CVResult | None:
        """The result whose features are reported: the sparse one, or the best linear one."""
        linear = [result for result in self.candidates if result.arrays.ranked_features.size]
        return self.sparse_result or _select_smallest(linear)

    def get_feature_names(self, indices: np.ndarray) -> list[str]:
        features = self.run.features
        return [features[index].name if features else f"x{index + 1}" for index in indices]


def get_selection_frequencies(result: CVResult) -> np.ndarray | None:
    """Return the fraction of a signature's outer folds that selected each feature, if several."""
    arrays = result.arrays
    if not arrays.test.outer_folds.any():
        return None
    if arrays.selection_frequencies.size or not arrays.ranked_features.size:
        return arrays.selection_frequencies if arrays.selection_frequencies.size else None
    frequencies = np.zeros(result.run.n_features)  # from what older results have
    frequencies[arrays.ranked_features] = (arrays.fold_importances > 0).mean(axis=0)
    return frequencies


def _select_smallest(candidates: list[CVResult]) -> CVResult | None:
    return select_model(candidates).smallest if candidates else None


def summarize_results(results: list[CVResult]) -> Summary | None:
    """Return the Summary of one run's `results`, or None if no model can be recommended."""
    done = [result for result in results if result.is_done and result.run.experiment.recommend]
    return Summary(results, candidates) if (candidates := find_candidates(done)) else None


def load_summary(store: Store, run: Run) -> Summary:
    """Return the Summary of `run` from `store`. Raise ReproduceError if it has none."""
    if run.schema and (summary := summarize_results(filter_study(load_results(store, run), None))):
        return summary
    raise ReproduceError(
        f"run {run.short_id} of {run.dataset} has no summary. A summary needs a run on your own "
        "table, with at least one finished model of a built-in method."
    )
