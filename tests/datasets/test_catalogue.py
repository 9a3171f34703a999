import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_matrix

from reproduce.datasets.catalogue import CATALOGUE
from reproduce.datasets.loading import (
    fetch_dataset,
    load_dataset,
    read_verified_dataset,
    save_dataset,
)
from reproduce.errors import UsageError
from reproduce.io.dataset import Dataset

LOCAL_COPIES = Path(__file__).parents[3] / "shared" / "data"
X = np.array([[0.0, 1.5], [2.0, 0.0], [4.0, 5.0]])


def make_small_dataset(matrix=X):
    return Dataset.from_labels(matrix, ["b", "10", "9"], matrix[:1], ["9"])


def assert_matches_entry(name, data):
    entry = CATALOGUE[name]
    assert data.digest == entry.digest
    assert data.X_train.shape == (entry.n_train, entry.n_features)
    assert data.X_test.shape == (entry.n_test, entry.n_features)
    assert len(data.classes) == entry.n_classes
    assert data.features[-1] == f"x{entry.n_features}"
    assert data.X_train.dtype == (np.uint8 if name == "mnist" else np.float64)


@pytest.mark.parametrize("name", ["letter", "landsat"])
def test_embedded_copy_loads_without_writing(name, tmp_path):
    assert_matches_entry(name, load_dataset(name, tmp_path))
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not LOCAL_COPIES.is_dir(), reason="needs the publishers' files in ../shared")
@pytest.mark.parametrize("name", CATALOGUE)
def test_publishers_files_give_the_pinned_data(name, tmp_path):
    fetch_dataset(name, tmp_path, str(LOCAL_COPIES))
    assert_matches_entry(name, load_dataset(name, tmp_path))


def test_unknown_name_lists_the_known_ones(tmp_path):
    with pytest.raises(UsageError, match="letter, landsat"):
        load_dataset("leter", tmp_path)


def test_catalogue_imports_nothing_slow():
    code = "import sys, reproduce.datasets.catalogue; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "sklearn", "requests"} & set(loaded)


def test_labels_are_codes_into_classes_sorted_as_text():
    assert make_small_dataset().classes == ("10", "9", "b")
    assert make_small_dataset().y_train.tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    "equivalent", [np.asfortranarray(X), X.astype(">f8"), np.where(X, X, -0.0)]
)
def test_digest_ignores_representation(equivalent):
    assert make_small_dataset(equivalent).digest == make_small_dataset().digest


def test_sparse_digest_ignores_index_order_and_stored_zeros():
    noncanonical = csr_matrix(([1.5, 0.0, 2.0, 5.0, 4.0], [1, 0, 0, 1, 0], [0, 2, 3, 5]))
    assert make_small_dataset(noncanonical).digest == make_small_dataset(csr_matrix(X)).digest


@pytest.mark.parametrize(
    "change",
    [
        {"X_train": np.nextafter(X, 9)},
        {"X_test": X[1:2]},
        {"y_train": np.array([0, 2, 1])},
        {"y_test": np.array([0])},
        {"classes": ("10", "9", "c")},
        {"features": ("x2", "x1")},
    ],
)
def test_digest_changes_with_any_field(change):
    assert replace(make_small_dataset(), **change).digest != make_small_dataset().digest


@pytest.mark.parametrize("matrix", [X, csr_matrix(X)])
def test_stored_copy_is_read_only_if_the_digest_matches(matrix, tmp_path):
    data = make_small_dataset(matrix)
    save_dataset(data, tmp_path / "a.npz")
    assert type(read_verified_dataset(tmp_path / "a.npz", data.digest).X_train) is type(matrix)
    assert read_verified_dataset(tmp_path / "a.npz", "0" * 64) is None
