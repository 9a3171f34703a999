"""Small synthetic data sets that illustrate the papers' figures."""

from collections.abc import Callable
from functools import partial

import numpy as np

from reproduce.io.dataset import Dataset

Sampler = Callable[[np.random.RandomState], tuple[np.ndarray, np.ndarray]]


def _sample_bands(rng: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """Return 1,000 points and their labels, drawn with `rng` as the IST paper describes Figure 1.

    The points lie in five horizontal bands of alternating class, so four boundaries on the y axis
    separate them. Along x, the classes overlap but differ in mean. x also correlates with y, which
    rotates PCA to the diagonal.
    """
    band = rng.choice([-2, -1, 0, 1, 2], 1000, p=[0.125, 0.25, 0.25, 0.25, 0.125])
    labels = band % 2
    y = band + rng.uniform(-0.4, 0.4, len(band))
    x = 1.8 * (labels - 0.5) + 0.12 * y + rng.normal(0, 0.84, len(band))
    return np.column_stack([x, y]), labels


def _sample_spirals(
    rng: np.random.RandomState, n_classes: int = 3
) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and labels of `n_classes` interleaved spirals of 500 points, from `rng`."""
    labels = np.arange(500 * n_classes) % n_classes
    radius = rng.uniform(0.1, 1, len(labels))
    angle = 2 * np.pi * (1.25 * radius + labels / n_classes)
    points = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return points + rng.normal(0, 0.015, points.shape), labels


SAMPLERS: dict[str, Sampler] = {"bands": _sample_bands, "spirals": _sample_spirals} | {
    f"spirals-{k}": partial(_sample_spirals, n_classes=k) for k in range(2, 9)
}


def make_dataset(name: str) -> Dataset:
    """Return the synthetic data set `name`, which is the same on every call."""
    rng = np.random.RandomState(0)
    (X_train, y_train), (X_test, y_test) = SAMPLERS[name](rng), SAMPLERS[name](rng)
    # The values are rounded, so that the digest does not depend on the platform's arithmetic.
    return Dataset.from_labels(
        X_train.round(6), y_train.astype(str), X_test.round(6), y_test.astype(str)
    )
