"""Minimization of IST's loss from one initialization, by preconditioned L-BFGS.

Monomials are strongly correlated, and each class's polynomial matters only near that class, so
plain L-BFGS converges slowly. Each stage of a few dozen iterations restarts it in coordinates in
which an estimate of each class's block of the Hessian, and of the transform's, is the identity.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from reproduce.numerics.compiled import Array
from reproduce.reducers.ist.loss import WeightedKLLoss

_STAGE_INCREMENT, _MAX_STAGE_LENGTH = 5, 30
_GROUP_SIZE = 256  # monomials per block of the Hessian, which bounds the memory
_SAMPLES_PER_MONOMIAL = 4
_DAMPING = 0.15  # as a fraction of the typical curvature; less damping converges more slowly


class Solution(NamedTuple):
    objective: float
    transform: Array
    coefficients: Array
    n_iter: int = 0
    stage_length: int = 0
    improvement: float = np.inf  # per iteration, in the last stage


class Penalty(NamedTuple):
    """The weights of the L2 penalty: the objective adds weight × parameter² / 2."""

    feature_weights: Array
    monomial_weights: Array


class _Preconditioner:
    """A linear map from the optimizer's variables to steps of the transform and coefficients."""

    def __init__(self, loss: WeightedKLLoss, penalty: Penalty, rng: np.random.RandomState) -> None:
        latent, curvatures = loss.get_latent(), loss.compute_class_curvatures()
        information, self.axes = np.linalg.eigh(loss.compute_latent_information())
        information = np.maximum(information, 0) + 0.01 * max(information.mean(), 1e-2)
        self.axis_scales = (information[:, None] + penalty.feature_weights) ** -0.5
        n_monomials = len(penalty.monomial_weights)
        self.groups = [slice(i, i + _GROUP_SIZE) for i in range(0, n_monomials, _GROUP_SIZE)]
        variances = np.maximum((latent**2).mean(axis=1, keepdims=True), 1e-12)
        typical = loss.monomials.evaluate_terms(variances.astype(float))[:, 0]
        mean_curvature = curvatures.sum(axis=1).mean()
        damping = penalty.monomial_weights + _DAMPING * mean_curvature * typical + 1e-12
        leverage = (1 + (latent**2 / variances).mean(axis=0, dtype=float)) ** loss.degree
        n_draws = _SAMPLES_PER_MONOMIAL * min(n_monomials, _GROUP_SIZE) + 100
        roots: list[list[Array]] = []
        for curvature in curvatures:
            indices, weights = _draw_samples(curvature, leverage, n_draws, rng)
            design = loss.monomials.evaluate_terms(latent[:, indices].astype(float)) * np.sqrt(
                weights
            )
            roots.append([_invert_cholesky(design[group], damping[group]) for group in self.groups])
        self.roots = [np.stack(by_class) for by_class in zip(*roots, strict=True)]
        self.n_classes = len(curvatures)

    def compute_step(self, variables: Array) -> tuple[Array, Array]:
        """Return the steps of the transform and of the coefficients that `variables` stand for."""
        head, tail = variables[: self.axis_scales.size], variables[self.axis_scales.size :]
        by_class = tail.astype(np.float32).reshape(self.n_classes, 1, -1)
        parts = [by_class[..., g] @ root for g, root in zip(self.groups, self.roots, strict=True)]
        transform = self.axes @ (head.reshape(self.axis_scales.shape) * self.axis_scales)
        return transform, np.concatenate(parts, axis=2)[:, 0]

    def convert_gradient(self, transform_grad: Array, coefficient_grad: Array) -> Array:
        """Return the gradient for the variables, from `transform_grad` and `coefficient_grad`."""
        by_class = coefficient_grad.astype(np.float32)[..., None]
        parts = [root @ by_class[:, g] for g, root in zip(self.groups, self.roots, strict=True)]
        head = self.axes.T @ transform_grad * self.axis_scales
        return np.concatenate([head.ravel(), np.concatenate(parts, axis=1).ravel()])


def _draw_samples(
    curvature: Array, leverage: Array, size: int, rng: np.random.RandomState
) -> tuple[Array, Array]:
    """Return the indices and weights of an importance sample of the Hessian's terms.

    There are `size` draws with `rng`, in proportion to each sample's `curvature` times `leverage`.
    """
    cumulative = np.cumsum(curvature * leverage)
    stride = cumulative[-1] / size
    draws = np.searchsorted(cumulative, (np.arange(size) + rng.uniform(0, 0.999)) * stride)
    indices, counts = np.unique(draws, return_counts=True)
    return indices, counts * stride / leverage[indices]


def _invert_cholesky(design: Array, damping: Array) -> Array:
    """Return the inverse Cholesky factor of `design @ design.T`, plus `damping` on its diagonal."""
    hessian = design @ design.T
    hessian[np.diag_indices_from(hessian)] += damping + 1e-9 * hessian.diagonal()
    lower, _ = lapack.dpotrf(hessian, lower=True)
    return lapack.dtrtri(lower, lower=True)[0].astype(np.float32)


def _compute_objective(
    loss: WeightedKLLoss, penalty: Penalty, transform: Array, coefficients: Array
) -> tuple[float, Array, Array]:
    value, transform_grad, coefficient_grad = loss(transform, coefficients)
    transform_term = penalty.feature_weights * transform
    coefficient_term = penalty.monomial_weights * coefficients
    value += (np.vdot(transform_term, transform) + np.vdot(coefficient_term, coefficients)) / 2
    return value, transform_grad + transform_term, coefficient_grad + coefficient_term


def _run_stage(
    loss: WeightedKLLoss,
    penalty: Penalty,
    initial: Solution,
    length: int,
    rng: np.random.RandomState,
) -> Solution:
    """Return the solution after `length` iterations from `initial`, with a new preconditioner."""
    loss(initial.transform, initial.coefficients)
    preconditioner = _Preconditioner(loss, penalty, rng)

    def get_parameters(variables: Array) -> tuple[Array, Array]:
        transform_step, coefficient_step = preconditioner.compute_step(variables)
        return initial.transform + transform_step, initial.coefficients + coefficient_step

    def evaluate_objective(variables: Array) -> tuple[float, Array]:
        value, *gradients = _compute_objective(loss, penalty, *get_parameters(variables))
        return value, preconditioner.convert_gradient(*gradients)

    origin = np.zeros(initial.transform.size + initial.coefficients.size)
    options = {"maxiter": length, "ftol": 0, "gtol": 1e-7}
    result = minimize(evaluate_objective, origin, jac=True, method="L-BFGS-B", options=options)
    if not result.fun <= initial.objective:
        return initial._replace(improvement=0)
    n_iter = initial.n_iter + max(result.nit, 1)
    improvement = (initial.objective - result.fun) / length
    return Solution(result.fun, *get_parameters(result.x), n_iter, length, improvement)


def initialize_solution(loss: WeightedKLLoss, penalty: Penalty, transform: Array) -> Solution:
    """Return the solution with `transform` and zero coefficients, under `loss` and `penalty`."""
    coefficients = np.zeros((loss.n_classes, len(penalty.monomial_weights)))
    objective = _compute_objective(loss, penalty, transform, coefficients)[0]
    return Solution(objective, transform, coefficients)


def minimize_loss(
    loss: WeightedKLLoss,
    penalty: Penalty,
    solution: Solution,
    max_iter: int,
    tol: float,
    rng: np.random.RandomState,
) -> Solution:
    """Return the solution that minimizes `loss` plus `penalty`, starting from `solution`.

    Stages run until one improves the objective by at most `tol` per iteration, or until there have
    been `max_iter` iterations. `rng` draws the samples for the preconditioners.
    """
    while solution.improvement > tol and solution.n_iter < max_iter:
        remaining = max_iter - solution.n_iter
        length = min(solution.stage_length + _STAGE_INCREMENT, _MAX_STAGE_LENGTH, remaining)
        solution = _run_stage(loss, penalty, solution, length, rng)
    return solution
