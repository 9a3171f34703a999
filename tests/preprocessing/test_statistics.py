"""The preprocessor's passes over a matrix, against NumPy."""

import numpy as np
import pytest

from reproduce.preprocessing import statistics


def test_compressed_tails_equal_arcsinh():
    rng = np.random.RandomState(0)
    X = rng.normal(size=(500, 7)) * 10.0 ** rng.randint(-8, 290, (500, 7))
    X[:200], X[0] = rng.normal(size=(200, 7)), [0, np.nan, 1, -1, 1e100, 2**0.5, 1e-3]
    actual = statistics.compress_tails(X.copy(), np.zeros(7), np.full(7, 2.0))
    np.testing.assert_allclose(actual, np.arcsinh(X / 2), rtol=1e-14, atol=1e-15)


@pytest.mark.parametrize("n_samples", [1, 2, 3, 8, 41])
def test_medians_and_moments_equal_numpy_with_ties_and_missing_values(n_samples):
    rng = np.random.RandomState(n_samples)
    X = (rng.normal(size=(n_samples, 300)) * rng.choice([0.3, 2, 1000], 300)).round()
    X[1:][rng.rand(n_samples - 1, 300) < 0.3] = np.nan
    medians = np.nanmedian(X, axis=0)
    deviations = [np.median(d[d > 0]) if (d > 0).any() else 1 for d in np.abs(X - medians).T]
    np.testing.assert_array_equal(
        statistics.compute_medians_and_deviations(X), (medians, deviations)
    )
    np.testing.assert_allclose(
        statistics.compute_moments(X), (np.nanmean(X, 0), np.nanvar(X, 0)), atol=1e-9
    )
