"""Fetching and loading the built-in data sets, each stored as one `.npz` file without pickle."""

import io
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from reproduce.datasets.catalogue import CATALOGUE
from reproduce.errors import ReproduceError, UsageError
from reproduce.files import write_file_atomically
from reproduce.io.dataset import Dataset, Matrix

EMBEDDED_DIR = Path(__file__).with_name("embedded")
_CSR_PARTS = ("data", "indices", "indptr")


def get_dataset_path(name: str, directory: Path) -> Path:
    """Return the path in `directory` of the built-in data set `name`."""
    if name not in CATALOGUE:
        raise UsageError(f"unknown data set {name!r}. Choose from {', '.join(CATALOGUE)}.")
    return directory / f"{name}.npz"


def fetch_dataset(name: str, data_dir: Path, source: str | None = None) -> None:
    """Store a verified copy of the data set `name` in `data_dir`, unless one is already there.

    `source` is a directory or a base URL to use instead of the publishers' mirrors.
    """
    path = get_dataset_path(name, data_dir)
    if read_verified_dataset(path, CATALOGUE[name].digest) is None:
        # The HTTP libraries are slow to import, and loading stored data does not need them.
        from reproduce.datasets.sources import retrieve_dataset

        save_dataset(retrieve_dataset(name, source), path)


def load_dataset(name: str, data_dir: Path) -> Dataset:
    """Return a built-in data set, after verifying its digest.

    Parameters
    ----------
    name : str
        A key of CATALOGUE.
    data_dir : Path
        The directory to search before the embedded copies. A data set that is in neither is
        downloaded to it.
    """
    paths = (get_dataset_path(name, directory) for directory in (data_dir, EMBEDDED_DIR))
    # Unlike Path.exists, this does not raise on a directory without search permission.
    path = next(filter(os.path.exists, paths), None)
    if path is None:
        fetch_dataset(name, data_dir)
        path = get_dataset_path(name, data_dir)
    dataset = read_verified_dataset(path, CATALOGUE[name].digest)
    if dataset is None:
        raise ReproduceError(
            f"{path} is damaged or unreadable. Run `reproduce fetch {name}` to replace it."
        )
    return dataset


def save_dataset(dataset: Dataset, path: Path, compress: bool = False) -> None:
    """Write `dataset` to `path` atomically, as an .npz file that is compressed if `compress`."""
    arrays: dict[str, Matrix] = {
        name: np.asarray(getattr(dataset, name))
        for name in ("y_train", "y_test", "classes", "features")
    }
    for name, X in ("X_train", dataset.X_train), ("X_test", dataset.X_test):
        if isinstance(X, np.ndarray):
            arrays[name] = X
        else:
            arrays |= {f"{name}_{part}": getattr(X, part) for part in _CSR_PARTS}
    content = io.BytesIO()
    (np.savez_compressed if compress else np.savez)(content, **arrays)
    write_file_atomically(path, content.getvalue())


def read_verified_dataset(path: Path, digest: str) -> Dataset | None:
    """Return the data set at `path`, or None if it is missing, corrupt or has another `digest`."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            features = tuple(arrays["features"].tolist())
            dataset = Dataset(
                _read_matrix(arrays, "X_train", len(features)),
                arrays["y_train"],
                _read_matrix(arrays, "X_test", len(features)),
                arrays["y_test"],
                tuple(arrays["classes"].tolist()),
                features,
            )
    except Exception:  # zipfile and NumPy's header parser each fail in many ways on flipped bits.
        return None
    return dataset if dataset.digest == digest else None


def _read_matrix(arrays: Mapping[str, np.ndarray], name: str, n_features: int) -> Matrix:
    if name in arrays:
        return arrays[name]
    from scipy.sparse import csr_matrix  # slow to import, and only sparse data needs it

    data, indices, indptr = (arrays[f"{name}_{part}"] for part in _CSR_PARTS)
    return csr_matrix((data, indices, indptr), shape=(len(indptr) - 1, n_features))
