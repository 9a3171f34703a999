"""An analysis, and its record in the store."""

from typing import Any, Literal, Self

import msgspec
import numpy as np
from msgspec import Struct

from reproduce.results.loading import CVResult, filter_study, load_results
from reproduce.results.selection import ModelSelection, find_candidates, select_model
from reproduce.stats.design import PermutationScheme
from reproduce.stats.outliers import OutlierModel
from reproduce.storage.arrays import deserialize_arrays, serialize_arrays
from reproduce.storage.records import Provenance, Record, Run
from reproduce.storage.store import DamagedFileError, Store

REVISION = 5  # increment it whenever an analysis's numbers change
# A confounder has a Bonferroni-adjusted p-value below this level, and at least this effect size,
# which is the square of what Cohen (1988) calls a medium effect.
CONFOUNDER_LEVEL, MIN_CONFOUNDER_EFFECT = 0.01, 0.09
_EMPTY: np.ndarray = np.empty(0)


class PermutationTest(Struct, frozen=True, kw_only=True):
    """A test of the selected configuration's balanced error in %, whatever the run's metric."""

    observed: float  # under the true labels
    null_errors: tuple[float, ...]  # one for each permutation
    p_value: float
    scheme: PermutationScheme
    # What predicts the permuted labels: each fold's selected configuration, refitted, or the fixed
    # predictions for a single test set. Only version 0.4 used a nearest-centroid classifier.
    null_model: Literal["selected", "fixed", "centroid"] = "selected"
    is_exhaustive: bool = False  # whether the study design allows no further permutation
    stopped_early: bool = False  # Only version 0.4 stopped early, by Besag and Clifford's rule.

    @property
    def min_p_value(self) -> float:
        """The lowest p-value that this number of permutations can give."""
        return 0 if self.stopped_early else 1 / (len(self.null_errors) + 1)


class Confounder(Struct, frozen=True, kw_only=True):
    """A column that is not a feature, or the row total, which predicts the class by itself."""

    name: str
    source: Literal["dropped", "sample sheet", "row total"]
    p_value: float  # Bonferroni-adjusted
    can_group: bool  # whether it can be given to --group


class Analysis(Struct, frozen=True, kw_only=True, eq=False):
    """Unless a comment says otherwise, an array has a value for each of `Run.features`."""

    importances: np.ndarray  # out-of-fold, from 0 to 1 for the most important
    # The univariate statistics are NaN for a feature that cannot be tested, such as a constant one.
    effect_sizes: np.ndarray  # from 0 to 1: ε² of the ranks, or Cramér's V² for categories
    p_values: np.ndarray
    q_values: np.ndarray  # Benjamini-Hochberg
    highest_classes: np.ndarray  # a class code, or -1 for a categorical or constant feature
    univariate_errors: np.ndarray  # of the feature alone, in %, by the run's metric; NaN if sparse
    univariate_unit: PermutationScheme = "samples"  # the study design of the univariate tests
    permutation_test: PermutationTest | None = None
    confounders: tuple[Confounder, ...] = ()  # the strongest first
    revision: int = 2  # the REVISION that computed it

    # The remaining arrays are empty in an analysis by version 0.4.
    vip: np.ndarray = _EMPTY  # PLS-DA's variable importance in projection
    class_means: np.ndarray = _EMPTY  # (n_classes, n_features); NaN for a categorical feature
    # These have a row for each labelled sample of the tested table.
    sample_labels: np.ndarray = _EMPTY
    t2: np.ndarray = _EMPTY
    q_residual: np.ndarray = _EMPTY
    plotted_values: np.ndarray = _EMPTY  # of `plotted_features`, after normalization
    plotted_features: np.ndarray = _EMPTY  # the indices of the most important numeric features
    n_training_outliers: int = 0
    # The fields of the OutlierModel for new samples.
    pca_mean: np.ndarray = _EMPTY
    pca_components: np.ndarray = _EMPTY
    pca_variances: np.ndarray = _EMPTY
    distance_limits: np.ndarray = _EMPTY

    @property
    def outlier_model(self) -> OutlierModel | None:
        arrays = self.pca_mean, self.pca_components, self.pca_variances, self.distance_limits
        return OutlierModel(*arrays) if self.distance_limits.size else None

    @property
    def ranking(self) -> np.ndarray:
        """The features' indices by descending importance, and then by ascending p-value."""
        return np.lexsort((self.p_values, -self.importances))

    def to_record(self, key: str, description: dict[str, object]) -> Record:
        values = msgspec.structs.asdict(self)
        arrays = {k: values.pop(k) for k, v in list(values.items()) if isinstance(v, np.ndarray)}
        return Record(
            key=key,
            description=description,
            provenance=Provenance.from_environment(),
            metrics=msgspec.to_builtins(values),
            npz=serialize_arrays(arrays),
        )

    @classmethod
    def from_record(cls, record: Record) -> Self:
        values: dict[str, Any] = record.metrics | deserialize_arrays(record.npz)
        return msgspec.convert(values, cls)


def count_vip_components(n_classes: int) -> int:
    """Return the number of PLS-DA components for VIP, which can separate `n_classes` classes."""
    return int(np.clip(n_classes - 1, 2, 10))


def load_candidates(store: Store, run: Run) -> list[CVResult]:
    """Return the results in `store` that the summary of `run` selects among."""
    done = [result for result in filter_study(load_results(store, run), None) if result.is_done]
    return find_candidates(done) if run.experiment.recommend else []


def list_selected_keys(selection: ModelSelection) -> list[str]:
    """Return the task keys of the final model of `selection`, and then of each outer fold's."""
    return [result.repeats[0].score for result in (selection.best, *selection.fold_best)]


def find_analysis_record(store: Store, key: str | None) -> Record | None:
    """Return the record with this `key` in `store`, or None if it is missing or damaged.

    The next run then replaces a damaged record.
    """
    try:
        return store.find_record(key) if key else None
    except DamagedFileError:
        return None


def load_analysis(
    store: Store, run: Run, selection: ModelSelection | None = None
) -> Analysis | None:
    """Return the analysis of `run`, or None if it has none for the models of `selection`.

    If `selection` is None, the models are selected from the results in `store`.
    """
    if not (record := find_analysis_record(store, run.analysis_key)):
        return None
    if selection is None and (candidates := load_candidates(store, run)):
        selection = select_model(candidates)
    if selection and record.description["tasks"] == list_selected_keys(selection):
        return Analysis.from_record(record)
    return None
