"""The train-test splits that our estimators and the baselines receive."""

import gzip
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from reproduce.datasets import loading
from reproduce.reducers.linear import LDA, PCA

FASHION_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    def compute_error(self, predictions: np.ndarray) -> float:
        return 100 * float((predictions != self.y_test).mean())

    def project_features(self, mean: np.ndarray, components: np.ndarray) -> "Split":
        return self._replace(
            X=(self.X - mean) @ components.T, X_test=(self.X_test - mean) @ components.T
        )


def _load_fashion(subset: str) -> tuple[np.ndarray, np.ndarray]:
    images = gzip.decompress((FASHION_DIRECTORY / f"{subset}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FASHION_DIRECTORY / f"{subset}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)
    return pixels, np.frombuffer(labels, np.uint8, offset=8).astype(int)


def _load_full_split(name: str) -> Split:
    if name == "fashion":
        return Split(*_load_fashion("train"), *_load_fashion("t10k"))
    if name in ("iris", "wine", "digits", "breast_cancer"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
        scale = np.asarray if name == "digits" else StandardScaler().fit(X).transform
        return Split(scale(X), y, scale(X_test), y_test)
    data = loading.load_dataset(name, Path(os.environ.get("REPRODUCE_DATA_DIR", "data")))
    return Split(data.X_train, data.y_train, data.X_test, data.y_test)


def load_split(
    name: str, reducer: str = "none", dim: int = 0, n_samples: int | None = None
) -> Split:
    """Load and optionally reduce a data set, padded to `n_samples` with noisy duplicates."""
    X, y, X_test, y_test = _load_full_split(name)
    divisor, rng = 255.0 if X.dtype == np.uint8 else 1.0, np.random.RandomState(0)
    if n_samples and n_samples > len(y):
        indices = np.arange(n_samples) % len(y)
        X, y = X[indices] + rng.normal(0, 0.5, (n_samples, X.shape[1])), y[indices]
    split = Split(X[:n_samples] / divisor, y[:n_samples], X_test / divisor, y_test)
    if reducer in ("pca", "lda"):
        fitted = (PCA if reducer == "pca" else LDA)(dim).fit(split.X, split.y)
        return split.project_features(fitted.mean_, fitted.components_)
    if reducer == "random":
        components = np.linalg.qr(rng.normal(size=(X.shape[1], dim)))[0].T
        return split.project_features(split.X.mean(axis=0), components)
    return split
