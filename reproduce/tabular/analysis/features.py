"""The parts of an analysis that need no model: univariate statistics and confounders."""

import numpy as np
from scipy import sparse
from scipy.stats import false_discovery_control

from reproduce.io.dataset import Dataset
from reproduce.model_selection.splitters import drop_untestable_classes
from reproduce.numerics.compositions import normalize_samples
from reproduce.stats.design import StudyDesign
from reproduce.stats.univariate import compute_associations, compute_univariate_errors
from reproduce.storage.records import Run
from reproduce.tabular.analysis.confounders import find_confounders
from reproduce.tabular.analysis.results import REVISION, Analysis


def analyze_features(run: Run, dataset: Dataset) -> Analysis:
    """Return the Analysis of `dataset` for `run`, without the parts that need a model."""
    dataset = dataset.uncentered or dataset
    tested = drop_untestable_classes(dataset)
    design = StudyDesign(tested.y_train, tested.groups)
    X = normalize_samples(tested.X_train, dataset.measurement_indices, run.normalize)
    categorical = [i for i, name in enumerate(dataset.features) if name in dataset.categories]
    associations = compute_associations(X, design, categorical)
    q_values, errors = np.full((2, X.shape[1]), np.nan)
    is_tested = ~np.isnan(associations.p_values)
    q_values[is_tested] = false_discovery_control(associations.p_values[is_tested])
    if not sparse.issparse(X):
        errors = compute_univariate_errors(X, tested.y_train, categorical, run.metric)
    class_means = _compute_class_means(dataset, run)
    class_means[:, categorical] = np.nan
    return Analysis(
        class_means=class_means,
        importances=np.empty(0),
        **associations._asdict(),
        q_values=q_values,
        univariate_errors=errors,
        univariate_unit=design.scheme,
        confounders=find_confounders(dataset, run),
        revision=REVISION,
    )


def _compute_class_means(dataset: Dataset, run: Run) -> np.ndarray:
    """Return each class's mean of each feature in the training table, without missing values."""
    X = normalize_samples(dataset.X_train, dataset.measurement_indices, run.normalize)
    classes = (X[dataset.y_train == code] for code in range(run.n_classes))
    return np.array(
        [np.ravel(x.mean(axis=0)) if sparse.issparse(x) else np.nanmean(x, axis=0) for x in classes]
    )
