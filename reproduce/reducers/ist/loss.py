"""IST's weighted Kullback-Leibler loss and its gradient (equations 1 to 5).

Every class has a polynomial here. Equation 1 fixes the last at zero, which gives the same
probabilities but a worse-conditioned problem.
"""

from typing import Any

import numpy as np
from scipy.special import xlogy

from reproduce.numerics.compiled import Array, compile_with_numba, compute_exp
from reproduce.numerics.gaussian import split_range
from reproduce.reducers.ist.polynomial import Monomials, backpropagate_monomials, fill_monomials
from reproduce.reducers.threads import Mapper
from reproduce.reducers.timing import Timer

_BLOCK_SIZE = 256
_TASK_BLOCKS, _TASK_ENTRIES = 64, 2**21  # the most blocks and entries that one thread task gets
_MANY_FEATURES, _FEW_COMPONENTS = 64, 8  # BLAS multiplies such thin matrices faster row by row


def _split_blocks(X: Array, dtype: Any) -> Array:
    """Return `X` as blocks of `dtype`, of shape (n_blocks, n_columns, _BLOCK_SIZE).

    The last block is padded with zeros.
    """
    starts = range(0, len(X), _BLOCK_SIZE)
    blocks = np.zeros((len(starts), X.shape[1], _BLOCK_SIZE), dtype)
    for block, start in zip(blocks, starts, strict=True):
        part = X[start : start + _BLOCK_SIZE]
        block[:, : len(part)] = part.T
    return blocks


def _join_blocks(blocks: Array) -> Array:
    return blocks.transpose(1, 0, 2).reshape(blocks.shape[1], -1)


class WeightedKLLoss:
    """The loss per unit of weight, where `targets[x, n]` is the paper's w_x p_n(x).

    A call caches each sample's latent point, probabilities and gradient for the preconditioner.
    """

    def __init__(
        self,
        X: Array,
        targets: Array,
        n_components: int,
        degree: int,
        dtype: Any = np.float32,
        mapper: Mapper = map,
    ) -> None:
        self.monomials = Monomials.from_degree(n_components, degree)
        self.degree, self.dtype = degree, dtype
        self.total, self.n_classes, self._mapper = float(targets.sum()), targets.shape[1], mapper
        self._entropy = -xlogy(targets, targets / targets.sum(axis=1, keepdims=True)).sum()
        self._X, self._targets = _split_blocks(X, dtype), _split_blocks(targets, dtype)
        self._weights = self._targets.sum(axis=1)
        self._latent = np.empty((len(self._X), n_components, _BLOCK_SIZE), dtype)
        self._latent_grad = np.empty_like(self._latent)
        self._probabilities = np.empty_like(self._targets)
        task_blocks = int(np.clip(_TASK_ENTRIES // self._X[0].size, 1, _TASK_BLOCKS))
        self._tasks = list(split_range(len(self._X), task_blocks))
        self.timer = Timer()

    def __call__(self, transform: Array, coefficients: Array) -> tuple[float, Array, Array]:
        """Return the loss, and its gradients with respect to `transform` and `coefficients`."""
        transform = transform.astype(self.dtype, order="C")
        coefficients = coefficients.astype(self.dtype, order="C")

        def evaluate_task(blocks: slice) -> tuple[float, Array, Array]:
            return _compute_loss_and_gradient(
                self._X[blocks],
                self._targets[blocks],
                self._weights[blocks],
                transform,
                coefficients,
                *self.monomials,
                self._latent[blocks],
                self._probabilities[blocks],
                self._latent_grad[blocks],
            )

        with self.timer.measure_duration():
            results = (self._mapper if len(self._tasks) > 1 else map)(evaluate_task, self._tasks)
            loss, transform_grad, coefficient_grad = next(results)
            for task_loss, task_transform_grad, task_coefficient_grad in results:
                loss += task_loss
                transform_grad += task_transform_grad
                coefficient_grad += task_coefficient_grad
        total = self.total
        return (loss - self._entropy) / total, transform_grad / total, coefficient_grad / total

    def get_latent(self) -> Array:
        return _join_blocks(self._latent)

    def compute_class_curvatures(self) -> Array:
        """Return the loss's second derivatives in the logits, of shape (n_classes, n_samples)."""
        variance = self._probabilities * (1 - self._probabilities)
        return _join_blocks(variance * self._weights[:, None]) / self.total

    def compute_latent_information(self) -> Array:
        """Return the empirical Fisher information of the latent coordinates, at the last call."""
        latent_grad, weights = _join_blocks(self._latent_grad).astype(float), self._weights.ravel()
        return latent_grad / np.where(weights > 0, weights, 1) @ latent_grad.T / self.total


@compile_with_numba
def _compute_cross_entropy(
    logits: Array, targets: Array, weights: Array, probabilities: Array, work: Array
) -> float:
    """Return the cross-entropy of `logits` against the weighted `targets`.

    `probabilities` receives the softmax S, and `logits` is overwritten by the gradient w (S - p),
    where w is `weights`. `work` is a scratch buffer.
    """
    n_classes, n_samples = logits.shape
    maximum, total, target_logit = work[0], work[1], work[2]
    for i in range(n_samples):
        maximum[i] = logits[0, i]
    for n in range(1, n_classes, 2):  # alternate buffers: an in-place maximum does not vectorize
        next_n = min(n + 1, n_classes - 1)
        for i in range(n_samples):
            total[i] = max(maximum[i], logits[n, i])
        for i in range(n_samples):
            maximum[i] = max(total[i], logits[next_n, i])
    work[1:] = 0
    for n in range(n_classes):
        for i in range(n_samples):
            probabilities[n, i] = compute_exp(logits[n, i] - maximum[i])
        for i in range(n_samples):
            total[i] += probabilities[n, i]
            target_logit[i] += targets[n, i] * (logits[n, i] - maximum[i])
    loss = 0.0
    for i in range(n_samples):
        loss += weights[i] * np.log(total[i]) - target_logit[i]
    for i in range(n_samples):
        total[i] = np.float32(1) / total[i]
    for n in range(n_classes):
        for i in range(n_samples):
            probabilities[n, i] *= total[i]
            logits[n, i] = weights[i] * probabilities[n, i] - targets[n, i]
    return loss


@compile_with_numba
def _compute_loss_and_gradient(
    X: Array,
    targets: Array,
    weights: Array,
    transform: Array,
    coefficients: Array,
    parent: Array,
    variable: Array,
    latent: Array,
    probabilities: Array,
    latent_grad: Array,
) -> tuple[float, Array, Array]:
    """Return the summed cross-entropy, and its gradients for `transform` and `coefficients`.

    `X`, `targets` and `weights` are in blocks, and `parent` and `variable` define the monomials.
    `latent`, `probabilities` and `latent_grad` receive each sample's values.
    """
    monomials = np.empty((len(parent), _BLOCK_SIZE), X.dtype)
    monomial_grad, work = np.empty_like(monomials), np.empty((3, _BLOCK_SIZE), X.dtype)
    residuals = np.empty((len(coefficients), _BLOCK_SIZE), X.dtype)
    loss = 0.0
    transform_grad, coefficient_grad = np.zeros(transform.shape), np.zeros(coefficients.shape)
    block_grad = np.empty_like(transform)
    by_rows = X.shape[1] >= _MANY_FEATURES and len(transform) <= _FEW_COMPONENTS
    for block in range(len(X)):
        _multiply_matrices(transform, X[block], latent[block], by_rows)
        fill_monomials(latent[block], parent, variable, monomials)
        np.dot(coefficients, monomials, residuals)  # equation 2
        loss += _compute_cross_entropy(  # equations 1 and 3
            residuals, targets[block], weights[block], probabilities[block], work
        )
        _add_matrix(coefficient_grad, residuals @ monomials.T)  # equation 4
        np.dot(coefficients.T, residuals, monomial_grad)
        backpropagate_monomials(
            latent[block], parent, variable, monomials, monomial_grad, latent_grad[block]
        )
        _multiply_matrices(latent_grad[block], X[block].T, block_grad, by_rows)  # equation 5
        _add_matrix(transform_grad, block_grad)
    return loss, transform_grad, coefficient_grad


@compile_with_numba
def _multiply_matrices(left: Array, right: Array, out: Array, by_rows: bool) -> None:
    if by_rows:
        for row in range(len(left)):
            np.dot(left[row], right, out[row])
    else:
        np.dot(left, right, out)


@compile_with_numba
def _add_matrix(total: Array, part: Array) -> None:
    for i in range(total.shape[0]):
        for j in range(total.shape[1]):
            total[i, j] += part[i, j]
