"""IST's penalized loss on a set of features, in whitened coordinates."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from reproduce.numerics.compiled import Array
from reproduce.numerics.outliers import find_varying_features
from reproduce.reducers.ist.loss import WeightedKLLoss
from reproduce.reducers.ist.optimizer import Penalty, Solution, initialize_solution, minimize_loss
from reproduce.reducers.projection import compute_principal_axes
from reproduce.reducers.threads import Mapper

_RANK_TOLERANCE = 1e-9


class Whitening(NamedTuple):
    """`(X - mean) @ forward` is whitened. Constant and collinear features add no coordinate."""

    mean: Array
    forward: Array  # (n_features, rank)
    loadings: Array  # (n_features, rank): the covariance of each feature with each coordinate
    variances: Array  # of the standardized samples along each coordinate, largest first


def fit_whitening(X: Array, weights: Array) -> Whitening:
    """Return the whitening of `X` under the sample `weights`."""
    fractions = weights / weights.sum()
    mean = fractions @ X
    standardized = X - mean
    standardized *= np.sqrt(fractions)[:, None]
    varies = find_varying_features(X)
    if not varies.any():
        raise ValueError("Every feature of X is constant, so no projection can be fitted.")
    std = np.sqrt(np.einsum("ij,ij->j", standardized, standardized)) * varies
    inverse = np.divide(1, std, out=np.zeros_like(std), where=varies)
    standardized *= inverse
    variances, axes = compute_principal_axes(standardized, _RANK_TOLERANCE)
    roots = np.sqrt(variances)
    return Whitening(mean, inverse[:, None] * axes / roots, std[:, None] * axes * roots, roots**2)


class Problem:
    """IST's penalized loss for the samples `X` and their weighted `targets`.

    `alpha` scales the whole penalty, and `penalty_factor(n_features, rank)` also scales its term
    for the projection.
    """

    def __init__(
        self,
        X: Array,
        targets: Array,
        *,
        n_components: int,
        degree: int,
        alpha: float,
        penalty_factor: Callable[[int, int], float],
        mapper: Mapper,
    ) -> None:
        self.targets, self.whitening = targets, fit_whitening(X, targets.sum(axis=1))
        self.whitened = (X - self.whitening.mean) @ self.whitening.forward
        self.n_latent = min(n_components, self.whitened.shape[1])
        self.loss = WeightedKLLoss(self.whitened, targets, self.n_latent, degree, mapper=mapper)
        strength = alpha / self.loss.total
        monomial_weights = np.full(len(self.loss.monomials.parent), strength)
        monomial_weights[0] = 0
        projection_strength = penalty_factor(X.shape[1], self.whitened.shape[1]) * strength
        self.penalty = Penalty(projection_strength / self.whitening.variances, monomial_weights)

    def iter_initializations(self, init: str, rng: np.random.RandomState) -> Iterator[Array]:
        """Yield initial transforms of the whitened samples, each with orthonormal rows.

        If `init` is "auto", those of LDA and PCA come first. Random ones from `rng` follow without
        end.
        """
        whitening, whitened = self.whitening, self.whitened
        targets, n_latent = self.targets, self.n_latent
        principal = np.eye(whitened.shape[1], n_latent)
        if init == "auto":
            # LDA, with slight shrinkage to suppress directions of near-zero variance.
            shrinkage = np.sqrt(whitening.variances / (whitening.variances + 0.01))[:, None]
            between = shrinkage * (whitened.T @ targets) / np.sqrt(targets.sum(axis=0) + 1e-12)
            vectors = np.linalg.svd(between, full_matrices=False)[0]
            axes = shrinkage * vectors[:, : targets.shape[1] - 1]
            yield np.linalg.qr(np.hstack([axes, principal])[:, :n_latent])[0].T
            yield principal.T
        mixing = whitening.loadings if init == "random" else np.eye(whitened.shape[1])
        if init == "auto":
            mixing *= np.sqrt(whitening.variances)
        while True:
            yield np.linalg.qr(mixing.T @ rng.normal(size=(len(mixing), n_latent)))[0].T

    def initialize_solution(self, transform: Array) -> Solution:
        return initialize_solution(self.loss, self.penalty, transform)

    def minimize_loss(
        self, solution: Solution, max_iter: int, tol: float, rng: np.random.RandomState
    ) -> Solution:
        return minimize_loss(self.loss, self.penalty, solution, max_iter, tol, rng)

    def compute_projection(self, solution: Solution) -> Array:
        """Return the map of `solution` from centered X to the polynomials' variables.

        Its shape is (n_features, n_latent).
        """
        return self.whitening.forward @ solution.transform.T

    def compute_importances(self, solution: Solution) -> Array:
        """Return the Fisher information at `solution` of one standard deviation of each feature."""
        stds = np.linalg.norm(self.whitening.loadings, axis=1)
        displacements = self.compute_projection(solution) * stds[:, None]
        self.loss(solution.transform, solution.coefficients)
        information = self.loss.compute_latent_information()
        return np.sum(displacements @ information * displacements, axis=1)
