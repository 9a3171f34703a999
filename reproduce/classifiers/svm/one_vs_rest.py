"""One-vs-rest classification: a binary SVM per class, or a single one for two classes."""

import numpy as np

from reproduce.classifiers.svm.binary import BinarySVM, KernelCache
from reproduce.classifiers.svm.problem import Problem, Solution, make_class_costs, make_signs
from reproduce.classifiers.svm.working_set import MAX_WORKING
from reproduce.numerics.gaussian import has_few_features

_MIN_TIED_FRACTION = 1e-3  # of the samples; fewer ties cannot change the error by more
_TIED_FACTOR = 1e-3  # multiplies `tol`


def fit_dual(problem: Problem) -> Solution:
    """Return the one-vs-rest SVMs of `problem`, each solved in its dual form."""
    cache = KernelCache(problem.X, problem.gamma)
    svms = [
        BinarySVM(cache, signs * problem.costs, problem.newton) for signs in make_signs(problem)
    ]
    for svm in svms:
        svm.solve_dual(problem.tol)
    converged = all(svm.converged for svm in svms)
    if problem.newton and len(svms) > 1 and has_few_features(problem.X):
        for svm in _find_tied_svms(svms, problem.tol):
            svm.solve_dual(problem.tol * _TIED_FACTOR)
    coefficients = np.transpose([svm.coefficients for svm in svms])
    support = np.flatnonzero(coefficients.any(axis=1))
    biases = np.array([svm.bias for svm in svms])
    exact = any(svm.predicts_in_float64 for svm in svms)
    # Where an SVM is constant at -1, every sample of its class is a support vector. So the support
    # vectors suffice for the densities of the classes that are tied.
    densities = make_class_costs(problem)[support]
    return Solution(support, coefficients[support], biases, converged, exact, densities=densities)


def _find_tied_svms(svms: list[BinarySVM], tol: float) -> list[BinarySVM]:
    """Return those of `svms` whose decision values are tied within `tol` on enough samples."""
    outputs = np.array([svm.outputs for svm in svms])
    leading = outputs > outputs.max(axis=0) - 2 * tol
    # Free samples lie on the margin by construction, so their ties do not carry over to new ones.
    leading &= ~np.array([svm.is_free for svm in svms])
    tied = leading.sum(axis=0) > 1
    if tied.mean() < _MIN_TIED_FRACTION:
        return []
    involved = (svms[k] for k in np.flatnonzero(leading[:, tied].any(axis=1)))
    return [svm for svm in involved if svm.is_free.sum() <= MAX_WORKING // 2]
