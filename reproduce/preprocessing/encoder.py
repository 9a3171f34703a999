"""The first step of a loaded model's pipeline, which encodes a data frame's raw columns."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from msgspec import structs
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from reproduce.errors import ReproduceError, ReproduceWarning
from reproduce.formatting import truncate_messages
from reproduce.io.cells import is_number, parse_number
from reproduce.io.dataset import Matrix
from reproduce.io.distribution_shift import detect_shift
from reproduce.io.encoding import EncodedTable, encode_table, match_by_position
from reproduce.io.pairing import center_subjects
from reproduce.io.readers.frames import read_frame
from reproduce.io.schema import Column, Schema
from reproduce.options import is_frame


class ColumnEncoder(TransformerMixin, BaseEstimator):
    """Select a schema's features from a data frame and encode them as floats. It is stateless.

    A missing value or an unseen category becomes NaN, and a known category its ordinal code. An
    array's columns are matched by position, and a numeric array counts as already encoded.
    `transform` issues a ReproduceWarning on distribution shift, and on single rows with unseen
    categories or with missing values in a feature that had none in training. Under a paired schema,
    it subtracts each subject's mean, so the data frame needs the column of subjects.

    Parameters
    ----------
    schema : Schema
        The names, roles and categories of the training table's columns.

    Attributes
    ----------
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The schema's features. A data frame may have other columns too, and in any order.
    n_features_in_ : int

    Examples
    --------
    >>> rows = pd.DataFrame({"sex": ["male", "?"], "name": ["Al", "Bo"], "mass": [3.5, 4]})
    >>> schema = Schema.from_features(["mass", "sex"], {"sex": ["female", "male"]})
    >>> ColumnEncoder(schema).transform(rows).tolist()
    [[3.5, 1.0], [4.0, nan]]
    """

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.get_feature_names_out()

    @property
    def n_features_in_(self) -> int:
        return len(self.schema.features)

    def fit(self, X: Any = None, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Matrix:
        if sparse.issparse(X) and not self.schema.is_paired:
            indices = self._match_columns(X.shape[1])
            columns = [indices[name] for name in self.get_feature_names_out()]
            return sparse.csr_matrix(X, dtype=np.float64)[:, columns]
        if not is_frame(X) and np.ndim(X) != 2:
            raise ValueError("X must have two dimensions: rows and columns.")
        try:
            table = read_frame(X if is_frame(X) else pd.DataFrame(X))
            encoded = self._encode_table(table, is_array=not is_frame(X))
            X = center_subjects(self.schema, table, encoded)
        except ReproduceError as error:
            raise ValueError(str(error)) from error
        shifts, notes = detect_shift(self.schema, encoded, table.index, anomalies_only=True)
        if messages := shifts + notes:
            warnings.warn(" ".join(truncate_messages(messages)), ReproduceWarning, stacklevel=2)
        return X

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([feature.name for feature in self.schema.features], dtype=object)

    def _encode_table(self, table: pd.DataFrame, is_array: bool) -> EncodedTable:
        schema, width = self.schema, table.shape[1]
        has_default_names = list(table.columns) == list(map(str, range(width)))
        required = {feature.name for feature in schema.required_features}
        if not has_default_names or (not is_array and required <= set(table.columns)):
            return encode_table(schema, table)
        if is_array and all(dtype.kind in "iuf" for dtype in table.dtypes):
            schema = self._make_numeric_schema()
        return encode_table(schema, table, self._match_columns(width))

    def _match_columns(self, width: int) -> dict[str, int]:
        if (indices := match_by_position(self.schema, range(width))) is None:
            raise ValueError(
                f"X has {width} columns, but the model takes {len(self.schema.features)}."
            )
        return indices

    def _make_numeric_schema(self) -> Schema:
        for feature in self.schema.features:
            if any(map(is_number, feature.categories)):
                raise ValueError(
                    f"numbers in {feature.name!r} could be categories or their indices. "
                    "Pass a DataFrame."
                )
        features = (
            feature if feature.role == "number" else Column(name=feature.name)
            for feature in self.schema.features
        )
        # A marker of missing values must not mask a category's code.
        codes = range(max(len(feature.categories) for feature in self.schema.features))
        missing = tuple(text for text in self.schema.missing if parse_number(text) not in codes)
        return structs.replace(self.schema, columns=tuple(features), missing=missing)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags
