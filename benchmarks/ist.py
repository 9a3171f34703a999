"""IST against PyTorch's autograd, its own matrix products, and NCA."""

import contextlib
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.svm import SVC

from benchmarks.harness import TimedValue, measure_workload, print_comparison, print_header
from benchmarks.inputs import load_split
from reproduce import IST
from reproduce.reducers.ist.loss import WeightedKLLoss
from reproduce.reducers.ist.optimizer import Penalty, initialize_solution, minimize_loss
from reproduce.reducers.ist.polynomial import Monomials
from reproduce.reducers.ist.problem import fit_whitening

DIMS, DEGREE, N_CLASSES = (2, 4, 8), 3, 26


def _make_initial_state(dim: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return whitened Letter, its labels, a random transform and small random coefficients."""
    data, rng = load_split("letter"), np.random.RandomState(0)
    whitening = fit_whitening(data.X, np.ones(len(data.y)))
    transform = np.linalg.qr(whitening.loadings.T @ rng.normal(size=(16, dim)))[0].T
    coefficients = rng.normal(0, 0.05, (N_CLASSES, math.comb(dim + DEGREE, dim)))
    return (data.X - whitening.mean) @ whitening.forward, data.y, transform, coefficients


def _make_torch_loss(X: np.ndarray, y: np.ndarray, dim: int) -> Callable[..., tuple[Any, ...]]:
    import torch

    X_transposed, labels = torch.tensor(X.T.copy(), dtype=torch.float32), torch.tensor(y)
    parent, variable = map(torch.tensor, Monomials.from_degree(dim, DEGREE))
    degree_offsets = [math.comb(dim + power, dim) for power in range(DEGREE + 1)]

    def compute_loss(*parameters: np.ndarray) -> tuple[Any, ...]:
        T, C = (
            torch.tensor(array, dtype=torch.float32, requires_grad=True) for array in parameters
        )
        latent = T @ X_transposed
        powers = [torch.ones(1, len(labels)), latent]
        for power in range(2, DEGREE + 1):
            terms = slice(degree_offsets[power - 1], degree_offsets[power])
            lower_terms = powers[-1].index_select(0, parent[terms] - degree_offsets[power - 2])
            powers.append(lower_terms * latent.index_select(0, variable[terms]))
        value = torch.nn.functional.cross_entropy(torch.cat(powers).T @ C.T, labels)
        return value.item(), *(gradient.numpy() for gradient in torch.autograd.grad(value, [T, C]))

    return compute_loss


def _prepare_gradient(is_ours: bool, dim: int) -> Callable[[], float]:
    X, y, transform, coefficients = _make_initial_state(dim)
    loss = (
        WeightedKLLoss(X, np.eye(N_CLASSES)[y], dim, DEGREE)
        if is_ours
        else _make_torch_loss(X, y, dim)
    )
    return lambda: loss(transform, coefficients)[0]


def _prepare_products(dim: int) -> Callable[[], None]:
    X, _, transform, coefficients = _make_initial_state(dim)
    monomials = (
        Monomials.from_degree(dim, DEGREE).evaluate_terms(transform @ X.T).astype(np.float32)
    )
    C, monomial_gradient = coefficients.astype(np.float32), np.empty_like(monomials)
    logits, gradient = C @ monomials, np.empty_like(C)

    def multiply_matrices() -> None:
        np.dot(C, monomials, logits)
        np.dot(logits, monomials.T, gradient)
        np.dot(C.T, logits, monomial_gradient)

    return multiply_matrices


def benchmark_gradient() -> None:
    print_header("IST's loss and gradient on Letter, degree 3: PyTorch autograd in float32")
    ratios = []
    for dim in DIMS:
        ours = measure_workload(partial(_prepare_gradient, True, dim))
        ratios.append(
            print_comparison(
                f"{dim} dimensions", ours, measure_workload(partial(_prepare_gradient, False, dim))
            )
        )
    print_comparison(
        "8 dimensions, against its three matrix products",
        ours,
        measure_workload(partial(_prepare_products, 8)),
    )
    print(f"\nGeometric mean against PyTorch: {math.prod(ratios) ** (1 / len(ratios)):.2f}")


def run_plain_lbfgs(
    loss: Callable[..., Any], transform: np.ndarray, coefficients: np.ndarray
) -> Any:
    def compute_flat_loss(flat_parameters: np.ndarray) -> tuple[float, np.ndarray]:
        flat_transform, flat_coefficients = np.split(flat_parameters, [transform.size])
        value, *gradients = loss(
            flat_transform.reshape(transform.shape), flat_coefficients.reshape(coefficients.shape)
        )
        return value, np.concatenate([gradient.ravel() for gradient in gradients], dtype=float)

    initial_point = np.concatenate([transform.ravel(), coefficients.ravel()])
    return minimize(
        compute_flat_loss, initial_point, jac=True, method="L-BFGS-B", options={"maxiter": 1500}
    )


def _prepare_plain_lbfgs(dim: int) -> Callable[[], float]:
    X, y, transform, coefficients = _make_initial_state(dim)
    loss = _make_torch_loss(X, y, dim)
    return lambda: run_plain_lbfgs(loss, transform, 0 * coefficients).fun


def _prepare_our_optimizer(dim: int, target_loss: float) -> Callable[[], float]:
    X, y, transform, coefficients = _make_initial_state(dim)
    penalty = Penalty(np.zeros(16), np.zeros(coefficients.shape[1]))

    class EarlyStoppingLoss(WeightedKLLoss):
        min_loss = math.inf

        def __call__(self, *parameters: np.ndarray) -> Any:
            result = super().__call__(*parameters)
            self.min_loss = min(self.min_loss, result[0])
            if self.min_loss <= target_loss:
                raise StopIteration
            return result

    def run_optimizer() -> float:
        loss = EarlyStoppingLoss(X, np.eye(N_CLASSES)[y], dim, DEGREE)
        with contextlib.suppress(StopIteration):
            initial_point = initialize_solution(loss, penalty, transform)
            minimize_loss(loss, penalty, initial_point, 1500, 0, np.random.RandomState(0))
        return loss.min_loss

    return run_optimizer


def benchmark_optimizer() -> None:
    print_header("IST, time to the loss that plain L-BFGS on the PyTorch model reaches")
    for dim in DIMS:
        baseline = measure_workload(partial(_prepare_plain_lbfgs, dim))
        ours = measure_workload(partial(_prepare_our_optimizer, dim, baseline.value))
        print_comparison(
            f"{dim} dimensions{', not reached' if ours.value > baseline.value else ''}",
            ours,
            baseline,
        )


def _prepare_fit(reducer: type, dim: int) -> Callable[[], TimedValue]:
    data = load_split("landsat")

    def time_fit() -> TimedValue:
        start_time = time.perf_counter()
        model = reducer(n_components=dim, random_state=0).fit(data.X, data.y)
        seconds = time.perf_counter() - start_time
        svm = SVC(C=10).fit(model.transform(data.X), data.y)
        return TimedValue(seconds, data.compute_error(svm.predict(model.transform(data.X_test))))

    return time_fit


def benchmark_against_nca() -> None:
    print_header("IST().fit on Landsat, scored by SVC(C=10): NCA")
    for dim in 2, 4:
        setups = (
            partial(_prepare_fit, reducer, dim) for reducer in (IST, NeighborhoodComponentsAnalysis)
        )
        print_comparison(f"{dim} dimensions", *map(measure_workload, setups))
