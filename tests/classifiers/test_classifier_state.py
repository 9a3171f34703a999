"""A classifier can be rebuilt from its parameters and its public arrays."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs

from reproduce import LVQ1, GaussianSVM

MODELS = [
    LVQ1(random_state=0),
    GaussianSVM(),
    GaussianSVM(C=1e6, gamma=1e-8),
    GaussianSVM(multiclass="ovr", tie_margin=0.5),
    GaussianSVM(multiclass="ovr", solver="low-rank"),
]


def copy_as_stored(value):
    if sparse.issparse(value):
        assert value.format == "csr"
        return value.copy()
    array = np.array(value)
    assert array.dtype.kind in "biufU"
    return array if array.ndim else array.item()


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("n_features", [2, 30])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_public_attributes_are_the_complete_state(model, n_features, n_classes):
    X, y = make_blobs(120, n_features, centers=n_classes, cluster_std=6, random_state=0)
    takes_sparse = getattr(model, "solver", None) == "auto"
    for data in (X, sparse.csr_array(X)) if takes_sparse else (X,):
        fitted, rebuilt = clone(model).fit(data, np.array(list("abcd"))[y]), clone(model)
        for name in vars(fitted).keys() - vars(rebuilt).keys() - {"_calibrator"}:
            assert name.endswith("_")
            assert not name.startswith("_")
            setattr(rebuilt, name, copy_as_stored(getattr(fitted, name)))
        method = "predict" if isinstance(model, LVQ1) else "decision_function"
        assert (getattr(rebuilt, method)(1.5 * data) == getattr(fitted, method)(1.5 * data)).all()
