import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.utils.class_weight import compute_sample_weight

import reproduce
from reproduce.numerics.gaussian import GaussianKernel
from reproduce.numerics.validation import compute_sample_weights, sum_duplicates

LABELS = np.array(["ash", "elm", "ash", "oak", "ash", "elm"])


@pytest.mark.parametrize("class_weight", [None, "balanced", {"ash": 0.5, "oak": 7}])
def test_integer_weights_match_scikit_learn_on_duplicates(class_weight):
    counts = np.array([1, 3, 0, 2, 5, 1])
    repeated = compute_sample_weight(class_weight, LABELS.repeat(counts))
    expected = np.bincount(np.arange(6).repeat(counts), repeated)
    np.testing.assert_allclose(compute_sample_weights(LABELS, counts, class_weight), expected)


@pytest.mark.parametrize(
    ("sample_weight", "class_weight", "message"),
    [
        ([1, 2], None, "sample_weight must have shape"),
        ([1, 1, 1, 1, 1, -1], None, "sample_weight must be finite and not negative"),
        ([1, 1, 1, 1, 1, np.nan], None, "sample_weight contains NaN"),
        (np.zeros(6), None, "sample_weight must give at least one"),
        (None, "even", "class_weight must be None"),
        (None, {"ash": -1}, "class_weight must be finite and not negative"),
        (None, {"fir": 2}, "not in class_weight"),
    ],
)
def test_invalid_weights_are_named_in_the_error(sample_weight, class_weight, message):
    with pytest.raises(ValueError, match=message):
        compute_sample_weights(LABELS, sample_weight, class_weight)


def test_duplicate_sparse_entries_are_summed_in_a_copy():
    X = sparse.csr_matrix(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    assert sum_duplicates(X).data.tolist() == [2, 5]
    assert X.data.tolist() == [1, 2, 4]


PERTURBATIONS = {
    "central": lambda X: X,
    "near 1e4": lambda X: X + 1e4,
    "near 1e9": lambda X: X + 1e9,
    "outlier at index 0": lambda X: np.vstack([np.full(X.shape[1], 1e30), X]),
    "outlier that is not a center": lambda X: np.vstack([X, np.full(X.shape[1], 1e200)]),
    "two distant neighbors": lambda X: X + 20 * (np.arange(len(X)) < 2)[:, None],
    "two opposite outliers": lambda X: np.vstack([X[:2] + np.c_[[1e30, -1e30]], X]),
    "two distant clusters": lambda X: X + 1e7 * (np.arange(len(X)) % 2)[:, None],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("perturbation", PERTURBATIONS)
@pytest.mark.parametrize("n_features", [1, 5, 40])
@pytest.mark.parametrize(("exact", "tolerance"), [(False, 2e-6), (True, 1e-13)])
def test_kernel_is_accurate_with_offsets_and_outliers(perturbation, n_features, exact, tolerance):
    X = PERTURBATIONS[perturbation](np.random.RandomState(0).normal(size=(300, n_features)))
    gamma, weights = 1 / n_features, np.linspace(-1, 1, len(X))
    expected = np.exp(-gamma * cdist(X, X[:70], "sqeuclidean"))
    for as_centers, as_samples in itertools.product([np.asarray, sparse.csr_matrix], repeat=2):
        kernel = GaussianKernel(as_centers(X[:70]), gamma, exact)
        np.testing.assert_allclose(kernel(as_samples(X)), expected, rtol=0, atol=tolerance)
        total = kernel.compute_weighted_sum(as_samples(X), weights)
        np.testing.assert_allclose(total, weights @ expected, rtol=0, atol=20 * tolerance)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_features", [5, 40])
def test_float32_samples_near_1e4_keep_their_distances(container, n_features):
    X = np.random.RandomState(0).normal(1e4, 1, (50, n_features)).astype(np.float32)
    kernel = GaussianKernel(container(X), 0.05)(container(X))
    np.testing.assert_allclose(kernel, np.exp(-0.05 * cdist(X, X, "sqeuclidean")), atol=2e-6)


@pytest.mark.slow
def test_an_edit_to_a_called_function_recompiles_its_callers(tmp_path):
    package = tmp_path / "reproduce"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(
        Path(reproduce.__file__).parent / "numerics", package / "numerics", ignore=ignored
    )
    (package / "__init__.py").touch()

    def write_module(name, imports, value):
        header = f"from reproduce.numerics.compiled import compile_with_numba\n{imports}\n"
        (package / f"{name}.py").write_text(
            f"{header}@compile_with_numba\ndef {name}(): return {value}\n"
        )

    def get_value_and_cache_hits():
        program = "from reproduce.outer import outer; print(outer(), len(outer.stats.cache_hits))"
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-c", program]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    write_module("outer", "from reproduce.middle import middle", "middle()")
    write_module("middle", "from reproduce.inner import inner", "inner()")
    write_module("inner", "", 1)
    assert get_value_and_cache_hits() == ["1", "0"]
    assert get_value_and_cache_hits() == ["1", "1"]
    write_module("inner", "", 20)
    assert get_value_and_cache_hits() == ["20", "0"]
