"""The scaling of the papers' image and text data."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from reproduce.io.dataset import Matrix
from reproduce.numerics.compiled import Array


class Divide(TransformerMixin, BaseEstimator):
    """Divide every feature by the constant `by`."""

    def __init__(self, by: float = 1) -> None:
        self.by = by

    def fit(self, X: Matrix, y: Array | None = None) -> Self:
        self.divisor_ = float(self.by)
        return self

    def transform(self, X: Matrix) -> Matrix:
        return X / self.divisor_


class Tfidf(TransformerMixin, BaseEstimator):
    """Tf-idf of the terms in at least `min_df` documents. If `binary`, counts are capped at 1."""

    def __init__(self, min_df: int = 1, binary: bool = False) -> None:
        self.min_df = min_df
        self.binary = binary

    def fit(self, X: Matrix, y: Array | None = None) -> Self:
        counts = sparse.csr_matrix(X)
        self.columns_ = np.flatnonzero(counts.getnnz(axis=0) >= self.min_df)
        self.idf_ = TfidfTransformer().fit(counts[:, self.columns_]).idf_
        return self

    def transform(self, X: Matrix) -> Matrix:
        counts = sparse.csr_matrix(X)[:, self.columns_]
        if self.binary:
            counts = counts.sign()
        return normalize(sparse.csr_matrix(counts.multiply(self.idf_)))
