"""ICA's sources, and their scale."""

import numpy as np
import pytest
from sklearn.decomposition import FastICA

from reproduce.reducers.linear import ICA, PCA

RNG = np.random.RandomState(0)
SOURCES = np.column_stack([RNG.uniform(-1, 1, 2000), RNG.laplace(size=2000)])
X = 30 * SOURCES @ RNG.normal(size=(2, 5)) + 0.01 * RNG.normal(size=(2000, 5)) + 100


@pytest.mark.parametrize("scale", ["unit", "variance"])
def test_recovers_the_sources_as_scikit_learn_does(scale):
    latent = ICA(2, scale, random_state=0).fit_transform(X)
    for expected in SOURCES, FastICA(2, random_state=0).fit_transform(X):
        correlations = abs(np.corrcoef(latent.T, expected.T)[:2, 2:])
        assert correlations.max(axis=0) == pytest.approx(1, abs=0.005)


def test_scales_keep_the_units_of_the_input():
    unit = ICA(2, "unit", random_state=0).fit(X).components_
    assert np.linalg.norm(unit, axis=1) == pytest.approx(1)
    variances = ICA(2, "variance", random_state=0).fit_transform(X).var(axis=0)
    assert variances == pytest.approx(PCA(2).fit_transform(X).var(axis=0).mean())


@pytest.mark.parametrize(("data", "rank"), [(SOURCES[:, [0, 1, 1]], 2), (np.ones((9, 3)), 0)])
def test_components_beyond_the_rank_are_zero(data, rank):
    components = ICA(3, random_state=0).fit(data).components_
    assert np.linalg.norm(components, axis=1) == pytest.approx(1.0 * (np.arange(3) < rank))
