"""What the store's .npz files hold. Nothing is pickled. A field's `name` is its key in the file."""

import io
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, Self

import numpy as np
from msgspec import Struct, field
from msgspec.structs import fields

from reproduce.methods.registry import METHODS
from reproduce.model_selection.method import Estimator, import_estimator
from reproduce.stats.predictions import Predictions
from reproduce.storage.records import Record

Arrays = dict[str, np.ndarray]
_EMPTY: np.ndarray = np.empty(0)
_PREDICTION_PREFIXES = {"test": "", "validation": "validation_"}
_CSR_PARTS = "data", "indices", "indptr", "shape"


def serialize_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def deserialize_arrays(npz: bytes) -> Arrays:
    with np.load(io.BytesIO(npz), allow_pickle=False) as archive:
        return dict(archive)


class TaskArrays(Struct, kw_only=True):
    """A task's predictions and diagnostics. An array that the task did not compute is empty."""

    test: Predictions
    validation: Predictions | None = None  # of the inner splits, under each fold's best params
    brier_scores: np.ndarray = _EMPTY  # of each of those predictions, in %
    classes: np.ndarray = _EMPTY  # their names, in the order of their codes
    test_indices: np.ndarray = field(default=_EMPTY, name="rows")  # into the tested table
    probabilities: np.ndarray = _EMPTY  # (n_test, n_classes)
    calibration_slope: np.ndarray = field(default=_EMPTY, name="slope")  # of the final model
    calibration_biases: np.ndarray = field(default=_EMPTY, name="biases")
    # A sample is given the class with the largest product of probability and weight. Without
    # these weights, the classifier predicts by itself.
    decision_weights: np.ndarray = _EMPTY
    embedding: np.ndarray = _EMPTY  # the reduced test samples
    embedding_labels: np.ndarray = _EMPTY
    is_in_sample: np.ndarray = _EMPTY  # whether the embedding's reducer was fitted on its samples
    explained_variance: np.ndarray = _EMPTY  # the fractions on the first two axes
    # The covariance of each class's indicator with each axis of the final reducer, on its training
    # samples. The shape is (n_classes, dim).
    class_covariances: np.ndarray = _EMPTY
    snapshots: np.ndarray = _EMPTY  # the reduced training samples after each iteration
    snapshot_labels: np.ndarray = _EMPTY
    selected_features: np.ndarray = field(default=_EMPTY, name="support")  # by the final model
    selection_frequencies: np.ndarray = _EMPTY  # of every feature, as a fraction of outer folds

    # The remaining fields are never written. Only results that predate Analysis have them.
    # A linear reducer's features, most important first. The next four are in that order.
    ranked_features: np.ndarray = field(default=_EMPTY, name="columns")
    importances: np.ndarray = field(default=_EMPTY, name="column_means")
    fold_importances: np.ndarray = field(default=_EMPTY, name="column_weights")
    fold_ranks: np.ndarray = field(default=_EMPTY, name="column_ranks")
    highest_classes: np.ndarray = field(default=_EMPTY, name="column_classes")  # or -1
    importance_measure: Literal["correlation", "coefficient"] = "correlation"
    # The features that predict best on their own, and their errors in %.
    univariate_features: np.ndarray = field(default=_EMPTY, name="lone_columns")
    univariate_errors: np.ndarray = field(default=_EMPTY, name="lone_errors")

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        values: dict[str, Any] = {
            name: arrays[key] for name, key in _get_keys(cls).items() if key in arrays
        }
        for name, prefix in _PREDICTION_PREFIXES.items():
            if f"{prefix}labels" in arrays:
                keys = _get_keys(Predictions).items()
                values[name] = Predictions(**{k: arrays[prefix + key] for k, key in keys})
        return cls(**values)

    def to_arrays(self) -> Arrays:
        values = {key: getattr(self, name) for name, key in _get_keys(type(self)).items()}
        arrays = {k: v for k, v in values.items() if isinstance(v, np.ndarray) and v.size}
        for name, prefix in _PREDICTION_PREFIXES.items():
            if predictions := values[name]:
                for attribute, key in _get_keys(Predictions).items():
                    arrays[prefix + key] = getattr(predictions, attribute).astype(np.int32)
        return arrays


@cache
def _get_keys(struct: type[Struct]) -> dict[str, str]:
    return {attribute.name: attribute.encode_name for attribute in fields(struct)}


def get_fitted_state(estimator: Any) -> Arrays:
    """Return the public fitted attributes: `mean_` as "mean", a sparse one as "centers.data" etc.

    A built-in estimator keeps all of its state in those attributes and its parameters. Its
    `_stored_names` keeps a renamed attribute under its earlier name.
    """
    arrays: Arrays = {}
    for attribute, value in vars(estimator).items():
        name = attribute.removesuffix("_")
        if name == attribute or name.startswith("_") or value is None:
            continue
        name = getattr(estimator, "_stored_names", {}).get(name, name)
        if hasattr(value, "indptr"):
            arrays |= {f"{name}.{part}": np.asarray(getattr(value, part)) for part in _CSR_PARTS}
        else:
            arrays[name] = np.asarray(value)
            assert arrays[name].dtype != object, f"{attribute} would have to be pickled"
    return arrays


def set_fitted_state(estimator: Any, arrays: Arrays) -> None:
    """Set the fitted attributes of `estimator` from `arrays`, as `get_fitted_state` gave them."""
    from scipy.sparse import csr_matrix  # This import takes 0.2 s.

    attributes = {stored: name for name, stored in getattr(estimator, "_stored_names", {}).items()}
    for key, value in arrays.items():
        name, _, part = key.partition(".")
        if name.startswith("_"):
            raise ValueError(f"{key!r} is not a public attribute.")
        attribute = f"{attributes.get(name, name)}_"
        if part == "data":
            data, indices, indptr, shape = (arrays[f"{name}.{suffix}"] for suffix in _CSR_PARTS)
            matrix = csr_matrix((data, indices, indptr), tuple(shape))
            matrix.check_format()  # SciPy's compiled code does not check the indices
            setattr(estimator, attribute, matrix)
        elif not part:
            setattr(estimator, attribute, value if value.ndim else value.item())


def restore_estimator(record: Record) -> Estimator:
    """Return the estimator of `record`, with its stored parameters and fitted attributes.

    The class comes from the registry or from a migration, so a file cannot name code to run.
    """
    factory = import_estimator(record.estimator or METHODS[str(record.method)].estimator)
    estimator = factory(**record.parameters)
    set_fitted_state(estimator, deserialize_arrays(record.npz))
    return estimator
