"""A stored linear model's signed weights on the preprocessed features."""

from typing import NamedTuple

import numpy as np

from reproduce.experiment.methods.registry import PREPARE
from reproduce.experiment.results import CVResult
from reproduce.preprocessing.outputs import format_output_names
from reproduce.storage.arrays import deserialize_arrays


class Loadings(NamedTuple):
    """A row for each number, category and missing indicator, and a column for each axis."""

    names: list[str]  # such as "age", "sex=male" and "age=missing"
    features: np.ndarray  # each row's index into `Run.features`
    values: np.ndarray
    # If the axes are a linear classifier's coefficients, the class code that each one favours.
    classes: tuple[int, ...] = ()


def compute_loadings(result: CVResult) -> Loadings | None:
    """Return the linear reducer's weights or, without a reducer, the classifier's coefficients.

    Return None if that step is nonlinear, or is not stored.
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
    names = format_output_names(result.run.features, preprocessor)
    return Loadings(names, preprocessor["sources"], values, classes)
