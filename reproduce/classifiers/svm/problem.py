"""The kernel SVM problem, its solution, and the solvers' state: an array of shape (4, n_samples).

A sample's coefficient is its sign times its dual variable, and lies between its lower and upper
bound. Its residual is its sign minus the decision value without the bias. The solution is optimal
when no coefficient that can increase has a residual more than `tol` above one that can decrease
(libsvm's criterion). The largest such difference is the violation.
"""

from typing import Any, NamedTuple

import numpy as np

from reproduce.numerics.compiled import Array, compile_with_numba

COEFFICIENT, RESIDUAL, LOWER, UPPER = range(4)


class Problem(NamedTuple):
    X: Any
    codes: Array  # the encoded labels
    n_classes: int
    costs: Array  # each sample's C
    gamma: float
    tol: float
    newton: bool  # whether Newton steps may follow the SMO steps
    may_factorize: bool  # whether a kernel of low rank may be replaced by its factor


class Solution(NamedTuple):
    support: Array  # the indices of the centers
    coefficients: Array  # (len(support), SVMs per sample)
    biases: Array
    converged: bool
    exact: bool  # whether its decision values need the kernel in float64
    is_low_rank: bool = False  # whether the low-rank solver fitted any of the SVMs
    # With one-vs-rest, the centers' weights in each class's kernel density, which breaks ties.
    # The shape is (len(support), n_classes).
    densities: Array = np.empty((0, 0))


def make_signs(problem: Problem) -> list[Array]:
    """Return the samples' signs in each one-vs-rest SVM of `problem`.

    Two classes share a single SVM, which is positive for the second class.
    """
    targets = range(problem.n_classes) if problem.n_classes > 2 else [1]
    return [np.where(problem.codes == target, 1.0, -1.0) for target in targets]


def make_class_costs(problem: Problem) -> Array:
    """Return the one-hot labels of `problem`, multiplied by each sample's C."""
    return (problem.codes[:, None] == np.arange(problem.n_classes)) * problem.costs[:, None]


@compile_with_numba
def initialize_state(signed_costs: Array) -> Array:
    """Return the state with zero coefficients. `signed_costs` is each sample's sign times its C."""
    state = np.zeros((4, len(signed_costs)))
    for i, cost in enumerate(signed_costs):
        state[RESIDUAL, i] = np.sign(cost)
        state[LOWER, i], state[UPPER, i] = min(cost, 0), max(cost, 0)
    return state


@compile_with_numba
def estimate_rounding_error(state: Array, kernel_error: float) -> float:
    """Return the error in the decision values of `state`, given a `kernel_error` in each entry."""
    squared_norm = 0.0
    for coefficient in state[COEFFICIENT]:
        squared_norm += coefficient * coefficient
    return 2 * kernel_error * squared_norm**0.5


@compile_with_numba
def needs_float64(state: Array, kernel_error: float, violation: float, tol: float) -> bool:
    """Return whether a `kernel_error` in each kernel entry is too large for `state`.

    While `violation` is at least `tol`, the rounding error must be below the violation. After
    convergence, it must be below `tol` and small compared with the decision values.
    """
    error = estimate_rounding_error(state, kernel_error)
    if violation >= tol:
        return error > violation
    quadratic_term = l1_norm = 0.0
    for i, coefficient in enumerate(state[COEFFICIENT]):
        sign = 1 if state[UPPER, i] > 0 else -1
        quadratic_term += coefficient * (sign - state[RESIDUAL, i])
        l1_norm += abs(coefficient)
    return error > tol or 100 * error * l1_norm > quadratic_term
