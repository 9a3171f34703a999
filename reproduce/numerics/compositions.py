"""Normalization within each sample, for measurements whose total is arbitrary."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from reproduce.errors import ReproduceError

_DETECTION_LIMIT_FRACTION = 0.65


def normalize_samples(X: Any, measurements: Sequence[int], method: str | None) -> Any:
    """Return `X` with the columns at the indices `measurements` normalized within each sample.

    A sample's result depends on no other sample, and is the same for counts and for proportions.
    Missing values stay NaN. Raises ReproduceError if a measurement is negative.

    Parameters
    ----------
    X : ndarray or CSR matrix of shape (n_samples, n_features)
        It is not modified. A sparse matrix supports only "total", of all its columns.
    measurements : sequence of int
    method : {"total", "clr"} or None
        "total" divides by the sample's sum, "clr" takes centred log-ratios, and None returns `X`.
        "clr" first applies simple replacement: a zero becomes 0.65 times the detection limit,
        which is taken to be the sample's least positive measurement.

    References
    ----------
    Martín-Fernández, Barceló-Vidal and Pawlowsky-Glahn (2003). Dealing with zeros and missing
    values in compositional data sets using nonparametric imputation. Mathematical Geology 35.
    """
    if method is None:
        return X
    X = X.astype(np.float64)
    values = X.data if sparse.issparse(X) else X[:, measurements]
    if (values < 0).any():
        raise ReproduceError(f"normalize={method!r} needs values that are not negative.")
    if sparse.issparse(X):
        rows = X.tocoo().row
        totals = np.bincount(rows, np.nan_to_num(values))
        X.data /= np.where(totals > 0, totals, 1)[rows]
    elif method == "total":
        totals = np.nansum(values, axis=1, keepdims=True)
        X[:, measurements] = values / np.where(totals > 0, totals, 1)
    else:
        limits = np.min(values, axis=1, keepdims=True, where=values > 0, initial=np.inf)
        # The unit is the detection limit, so a sample of only zeros needs no special case.
        logs = np.log(np.where(values == 0, _DETECTION_LIMIT_FRACTION, values / limits))
        counts = np.maximum((~np.isnan(logs)).sum(axis=1, keepdims=True), 1)
        X[:, measurements] = logs - np.nansum(logs, axis=1, keepdims=True) / counts
    return X
