"""One-vs-one classification: a binary SVM for each pair of classes, and their vote.

The layout is libsvm's. Samples are sorted by class, and each has a coefficient against every other
class, in order. An SVM is positive for the earlier class of its pair, and the pairs are in the
order (0, 1), (0, 2), ..., (1, 2), ...
"""

from typing import Any, NamedTuple

import numpy as np

from reproduce.classifiers.svm.binary import BinarySVM, KernelCache
from reproduce.classifiers.svm.low_rank import MIN_PAIR_SAMPLES, try_low_rank
from reproduce.classifiers.svm.problem import COEFFICIENT, Problem, Solution, initialize_state
from reproduce.classifiers.svm.smo import solve_precomputed
from reproduce.numerics.compiled import Array, compile_with_numba
from reproduce.numerics.gaussian import GaussianKernel, split_into_blocks

_MAX_SMALL_CLASS = 300  # samples; a pair's full kernel then costs less than iterating in Python


class _Pairs(NamedTuple):
    """The binary SVMs of a fit, filled in as they are solved."""

    starts: Array  # each class's first sample, and then the number of samples
    costs: Array
    coefficients: Array  # (n_samples, n_classes - 1)
    biases: Array  # (n_classes, n_classes), above the diagonal; NaN until solved


def fit_pairs(problem: Problem) -> Solution:
    """Return the solution of `problem` with a binary SVM for each pair of classes."""
    order, n_classes = np.argsort(problem.codes, kind="stable"), problem.n_classes
    starts = np.searchsorted(problem.codes[order], np.arange(n_classes + 1))
    biases = np.triu(np.full((n_classes, n_classes), np.nan), 1)
    pairs = _Pairs(starts, problem.costs[order], np.zeros((len(order), n_classes - 1)), biases)
    _solve_small_pairs(pairs, order, problem)
    converged, exact, is_low_rank = True, False, False
    for first, second in np.argwhere(np.isnan(biases)):
        indices, signed_costs = _get_pair_samples(pairs, first, second)
        X, is_first = problem.X[order[indices]], signed_costs > 0
        binary = problem._replace(X=X, codes=is_first, n_classes=2, costs=abs(signed_costs))
        if solution := try_low_rank(binary, MIN_PAIR_SAMPLES):
            coefficients = np.bincount(solution.support, solution.coefficients[:, 0], len(indices))
            _store_solution(pairs, first, second, coefficients, solution.biases[0])
            converged, exact, is_low_rank = converged and solution.converged, True, True
            continue
        svm = BinarySVM(KernelCache(X, problem.gamma), signed_costs, problem.newton)
        initial = pairs.coefficients[indices, np.where(is_first, second - 1, first)]
        if initial.any():
            svm.warm_start(initial)
        svm.solve_dual(problem.tol)
        _store_solution(pairs, first, second, svm.coefficients, svm.bias)
        converged, exact = converged and svm.converged, exact or svm.predicts_in_float64
    used = pairs.coefficients.any(axis=1)
    flat_biases = biases[~np.tri(n_classes, dtype=bool)]
    return Solution(
        order[used], pairs.coefficients[used], flat_biases, converged, exact, is_low_rank
    )


@compile_with_numba
def _get_pair_samples(pairs: _Pairs, first: int, second: int) -> tuple[Array, Array]:
    """Return the sample indices of the classes `first` and `second`, and their signed costs."""
    positive = np.arange(pairs.starts[first], pairs.starts[first + 1])
    indices = np.concatenate((positive, np.arange(pairs.starts[second], pairs.starts[second + 1])))
    signed_costs = np.empty(len(indices))
    for k, index in enumerate(indices):
        signed_costs[k] = pairs.costs[index] if k < len(positive) else -pairs.costs[index]
    return indices, signed_costs


@compile_with_numba
def _store_solution(
    pairs: _Pairs, first: int, second: int, coefficients: Array, bias: float
) -> None:
    """Write the `coefficients` and `bias` of the classes `first` and `second` to `pairs`."""
    n_first = pairs.starts[first + 1] - pairs.starts[first]
    for k in range(n_first):
        pairs.coefficients[pairs.starts[first] + k, second - 1] = coefficients[k]
    for k in range(len(coefficients) - n_first):
        pairs.coefficients[pairs.starts[second] + k, first] = coefficients[n_first + k]
    pairs.biases[first, second] = bias


def _solve_small_pairs(pairs: _Pairs, order: Array, problem: Problem) -> None:
    """Solve the SVMs between the small classes of `problem`, and write them to `pairs`.

    `order` sorts the samples by class. There is one compiled call for each class, and not for each
    pair. An ill-conditioned SVM keeps a bias of NaN, and the general solver finishes it.
    """
    sizes = np.diff(pairs.starts)
    is_small = sizes <= _MAX_SMALL_CLASS
    small = np.flatnonzero(is_small)
    if len(small) < 2:
        return
    X, edges = problem.X[order[np.repeat(is_small, sizes)]], np.append(0, np.cumsum(sizes[small]))
    kernel = GaussianKernel(X, problem.gamma)
    within = np.empty((edges[-1], sizes[small].max()), np.float32)
    for k in range(len(small)):
        block = slice(edges[k], edges[k + 1])
        between = kernel(X[block])
        within[block, : len(between)] = between[:, block]
        _solve_with_earlier(pairs, small[: k + 1], between, within, kernel.error, problem.tol)


@compile_with_numba
def _solve_with_earlier(
    pairs: _Pairs, classes: Array, between: Array, within: Array, error: float, tol: float
) -> None:
    """Solve the SVM of the last of `classes` against each earlier one, and write it to `pairs`.

    `between` is the kernel between the last class's samples and those of all `classes`, and
    `within` holds each sample's kernel with its own class. `error` is the rounding error of a
    kernel entry, and `tol` is the solver's tolerance.
    """
    second, n_second, start = classes[-1], len(between), 0
    offset = 0
    for first in classes[:-1]:
        offset += pairs.starts[first + 1] - pairs.starts[first]
    for first in classes[:-1]:
        state = initialize_state(_get_pair_samples(pairs, first, second)[1])
        n_first = state.shape[1] - n_second
        kernel = np.empty((state.shape[1], state.shape[1]), np.float32)
        _copy_block(within[start : start + n_first, :n_first], kernel[:n_first, :n_first])
        _copy_block(between[:, start : start + n_first].T, kernel[:n_first, n_first:])
        _copy_block(between[:, start : start + n_first], kernel[n_first:, :n_first])
        _copy_block(within[offset : offset + n_second, :n_second], kernel[n_first:, n_first:])
        bias = solve_precomputed(state, kernel, error, tol)
        _store_solution(pairs, first, second, state[COEFFICIENT], bias)
        start += n_first


@compile_with_numba
def _copy_block(source: Array, target: Array) -> None:
    """Copy `source` to `target`. The loop is several times faster than numba's slice assignment."""
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


def compute_votes(
    X: Any, kernel: GaussianKernel, n_support: Array, coefficients: Array, biases: Array
) -> tuple[Array, Array]:
    """Return each class's score for `X`, and its lowest decision value against any other class.

    The score is the class's votes, plus its summed decision values mapped to (-1/3, 1/3) to break
    ties. `kernel` has the centers, `n_support` counts them by class, and `coefficients` and
    `biases` are in libsvm's layout.
    """
    n_classes, edges = len(n_support), np.append(0, np.cumsum(n_support))
    scores, margins = np.empty((2, X.shape[0], n_classes))
    for batch in split_into_blocks(len(scores), edges[-1]):
        block = np.ascontiguousarray(kernel(X[batch]).T)
        votes, totals, minima = _count_votes(block, edges, coefficients, biases)
        scores[batch] = (votes + totals / (3 * (abs(totals) + 1))).T
        margins[batch] = minima.T
    return scores, margins


@compile_with_numba
def _count_votes(
    kernel: Array, edges: Array, coefficients: Array, biases: Array
) -> tuple[Array, Array, Array]:
    """Return the votes, the summed decision values and the lowest decision value of each class.

    Each result has shape (n_classes, n_samples). `kernel` has shape (n_centers, n_samples), and
    `edges` delimits each class's centers. `coefficients` and `biases` are in libsvm's layout.
    """
    n_classes, n_samples = len(edges) - 1, kernel.shape[1]
    votes, totals, pair = np.zeros((n_classes, n_samples)), np.zeros((n_classes, n_samples)), 0
    minima, outputs = np.full((n_classes, n_samples), np.inf), np.empty(n_samples)
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            outputs[:] = biases[pair]
            for owner, column in (first, second - 1), (second, first):
                for center in range(edges[owner], edges[owner + 1]):
                    coefficient = coefficients[center, column]
                    if coefficient != 0:  # with many classes, most are zero
                        for i in range(n_samples):
                            outputs[i] += coefficient * kernel[center, i]
            for owner, sign in (first, 1.0), (second, -1.0):
                for i in range(n_samples):
                    votes[owner, i] += (outputs[i] >= 0) == (sign > 0)
                    totals[owner, i] += sign * outputs[i]
                for i in range(n_samples):
                    if sign * outputs[i] < minima[owner, i]:
                        minima[owner, i] = sign * outputs[i]
            pair += 1
    return votes, totals, minima
