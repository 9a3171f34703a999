"""A stored linear model's signed weights on the preprocessed features."""

from typing import NamedTuple

import numpy as np

from reproduce.methods.registry import PREPARE
from reproduce.preprocessing.outputs import format_output_names
from reproduce.results.loading import CVResult
from reproduce.storage.arrays import deserialize_arrays
from reproduce.tabular.positive_class import find_positive_class


class Loadings(NamedTuple):
    """A row for each number, category and missing indicator, and a column for each axis."""

    names: list[str]  # such as "age", "sex=male" and "age=missing"
    features: np.ndarray  # each row's index into `Run.features`
    values: np.ndarray
    # If the axes are a linear classifier's coefficients, the class code that each one favours.
    classes: tuple[int, ...] = ()


def compute_loadings(result: CVResult) -> Loadings | None:
    """Return the linear reducer's weights or, without a reducer, the classifier's coefficients.

    If the run has a positive class, a positive weight of a reducer or of a binary classifier
    favours it. Return None if that step of `result` is nonlinear, or is not stored.
    """
    repeat = result.repeats[0]
    keys = repeat.transformer_keys if result.is_reduced else repeat.model_keys
    records = result.store.load_steps(keys) if keys and result.run.features else []
    if len(records) < 2 or records[0].method != PREPARE:
        return None
    preprocessor, *steps = (deserialize_arrays(record.npz) for record in records)
    name = "components" if result.is_reduced else "coef"
    if not all(name in step for step in steps):
        return None
    values = steps[0][name].T
    for step in steps[1:]:
        values = values @ step[name].T
    classes = () if result.is_reduced else tuple(steps[0]["classes"][-values.shape[1] :].tolist())
    if result.is_reduced:
        values = values * compute_axis_signs(result)
    elif len(classes) == 1 and find_positive_class(result) == 0:
        values, classes = -values, (0,)
    names = format_output_names(result.run.features, preprocessor)
    return Loadings(names, preprocessor["sources"], values, classes)


def compute_axis_signs(result: CVResult) -> np.ndarray:
    """Return the sign for each of a reducer's axes that gives the positive class the higher mean.

    The signs are not stored, because the user can change the positive class without a refit. They
    are all 1 if there is no positive class, or if the result predates `class_covariances`.
    """
    covariances, positive = result.arrays.class_covariances, find_positive_class(result)
    if positive is None or not covariances.size:
        return np.ones(result.dim)
    return np.where(covariances[positive] < 0, -1, 1)
