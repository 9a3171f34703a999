"""The radial basis function network F(x) = kernel(x, centers) @ weights + offset."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from reproduce.numerics.compiled import Array
from reproduce.numerics.gaussian import GaussianKernel, split_range
from reproduce.reducers.threads import Mapper

BLOCK_SIZE = 2048


def map_blocks(mapper: Mapper, function: Callable[[slice], Any], n_samples: int) -> Iterator[Any]:
    """Return the results of `function` on consecutive slices of `n_samples`, run by `mapper`."""
    return mapper(function, split_range(n_samples, BLOCK_SIZE))


class Network(NamedTuple):
    """Weights on the centered basis functions, and their outputs on the training samples."""

    weights: Array
    offset: Array
    outputs: Array


class RidgeRegression:
    """Fits networks on fixed samples and centers to any targets, with one Cholesky factorization.

    The basis functions are centered, which frees the offset from the penalty. They are stored in
    float32, but their Gram matrix is float64: its rounding would exceed a useful ridge. With
    `refactorize`, that matrix is kept, and factorized again whenever the ridge changes.
    """

    def __init__(
        self,
        X: Any,
        centers: Any,
        gamma: float,
        ridge: float,
        mapper: Mapper = map,
        sample_weights: Array | None = None,
        refactorize: bool = False,
    ) -> None:
        self.mapper = mapper
        weights = np.ones(X.shape[0]) if sample_weights is None else sample_weights
        self.sample_weights = weights
        self.design = design = np.empty((X.shape[0], centers.shape[0]), np.float32)
        self.kernel = GaussianKernel(centers, gamma)

        def fill_design(batch: slice) -> Array:
            block = self.kernel(X[batch], design[batch])
            return (weights[batch].astype(np.float32) @ block).astype(np.float64)

        def center_and_square(batch: slice) -> Array:
            design[batch] -= self.means
            block = design[batch] * np.sqrt(weights[batch, None])
            return block.T @ block

        self.means = (self._sum_blocks(fill_design) / weights.sum()).astype(np.float32)
        gram = self._sum_blocks(center_and_square)
        self._gram = gram.copy() if refactorize else None
        self._factorize_gram(gram, ridge)

    def _factorize_gram(self, gram: Array, ridge: float) -> None:
        """Overwrite `gram` with the Cholesky factor of `gram + ridge * I`."""
        self.ridge = ridge
        gram.flat[:: len(gram) + 1] += max(ridge, 1e-12 * gram.trace())
        self.factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)

    def _sum_blocks(self, function: Callable[[slice], Array]) -> Array:
        parts = map_blocks(self.mapper, function, len(self.design))
        total = next(parts)
        for part in parts:
            total += part
        return total

    def fit(self, targets: Array) -> Network:
        """Return the network that minimizes the ridge loss for `targets`.

        The loss is Σ sample_weight |target - output|² + ridge |weights|².
        """
        weights = np.zeros((self.design.shape[1], targets.shape[1]))
        offset = self.sample_weights @ targets / self.sample_weights.sum()
        return self.refit_network(Network(weights, offset, offset), targets, self.ridge)

    def refit_network(self, network: Network, targets: Array, ridge: float) -> Network:
        """Return `network` after one step on the ridge loss for `targets` and `ridge`.

        `ridge` must not exceed the penalty that was factorized. The excess of that penalty shrinks
        the weights towards those of `network`, and not towards zero. This proximal step never
        raises the loss, and its fixed point is the exact solution. With `refactorize` there is no
        excess, so one step is exact.
        """
        if self._gram is not None and ridge != self.ridge:
            self._factorize_gram(self._gram.copy(), ridge)
        residuals = targets - network.outputs
        shift = self.sample_weights @ residuals / self.sample_weights.sum()
        centered = ((residuals - shift) * self.sample_weights[:, None]).astype(np.float32)
        rhs = self._sum_blocks(
            lambda batch: (centered[batch].T @ self.design[batch]).astype(np.float64)
        )
        step = cho_solve(self.factor, rhs.T - ridge * network.weights, check_finite=False)
        step = step.astype(np.float32)
        changes = map_blocks(self.mapper, lambda batch: self.design[batch] @ step, len(targets))
        outputs = network.outputs + shift + np.concatenate(list(changes))
        return Network(network.weights + step, network.offset + shift, outputs)
