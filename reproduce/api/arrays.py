"""Converting scikit-learn's `X` and `y` into the labelled data frame that a run reads."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from reproduce.errors import UsageError
from reproduce.io.dataset import make_feature_names
from reproduce.io.readers.frames import read_frame
from reproduce.options import is_frame

_MAX_DENSE_VALUES = 10**8


def make_frame_options(X: Any, y: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` with `train`, a data frame of `X` and `y`, and `label`, the column of `y`.

    If the option `group` is an array, it becomes a column too.
    """
    if isinstance(y, str):
        raise UsageError(f"y holds each sample's class. To name a column, give label={y!r}.")
    for name in "label", "transpose", "samples":
        if is_frame(options.get(name)) or options.get(name):
            raise UsageError(
                f"{name}= cannot be combined with y. Give one table with a label column."
            )
    frame = _convert_features(X)
    options = options | {"train": frame, "label": _append_column(frame, y, "y", "label")}
    if np.ndim(options.get("group")):  # type: ignore[arg-type]
        options["group"] = _append_column(frame, options["group"], "group", "group")
    return options


def _convert_features(X: Any) -> pd.DataFrame:
    """Return `X`, a data frame, an array or a sparse matrix, as a new pandas data frame."""
    if is_frame(X):
        return X.copy(deep=False) if isinstance(X, pd.DataFrame) else read_frame(X)
    if sparse.issparse(X):
        if np.prod(X.shape, dtype=float) > _MAX_DENSE_VALUES:
            raise UsageError(
                f"X has over {_MAX_DENSE_VALUES:,} values, too many to make dense. Write it with "
                "sklearn.datasets.dump_svmlight_file, and give that file's path."
            )
        X = X.toarray()
    X = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
    if X.ndim != 2:
        raise UsageError(
            "with y, X must be a data frame or an array of shape (n_samples, n_features), "
            f"but its shape is {X.shape}."
        )
    return pd.DataFrame(X, columns=make_feature_names(X.shape[1])).infer_objects()


def _append_column(frame: pd.DataFrame, values: Any, parameter: str, default_name: str) -> str:
    """Append `values` to `frame` by position, and return the new column's name.

    The name is that of `values`, or else `default_name`. Errors refer to `values` as `parameter`.
    """
    if np.shape(values) == (len(frame), 1):
        values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else np.ravel(values)
    if np.shape(values) != (len(frame),):
        raise UsageError(
            f"{parameter} must have one value for each of X's {len(frame):,} samples, "
            f"but its shape is {np.shape(values)}."
        )
    series = pd.Series(values)
    is_reordered = not series.index.equals(frame.index) and set(series.index) == set(frame.index)
    if isinstance(values, pd.Series) and is_reordered:
        raise UsageError(
            f"X and {parameter} have the same index in different orders. Align them, or give "
            f"{parameter}.to_numpy() to match them by position."
        )
    name = getattr(values, "name", None)
    name = name.strip() if isinstance(name, str) and name.strip() else default_name
    taken = {str(column).strip() for column in [*frame.columns, *frame.index.names]}
    if name in taken and name != default_name:
        raise UsageError(
            f"X has a column {name!r}, which is the name of {parameter}. Drop it from X."
        )
    while name in taken:
        name += "_"
    frame[name] = series.array
    return name
