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
    """Return an analysis that still lacks its importances and its permutation test."""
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
    return Analysis(
        importances=np.empty(0),
        **associations._asdict(),
        q_values=q_values,
        univariate_errors=errors,
        univariate_unit=design.scheme,
        confounders=find_confounders(dataset, run),
        revision=REVISION,
    )
