"""The Letter tables (PCA, LDA, IST) as a plain joblib script on scikit-learn, SciPy and R."""

import sys
import time

import numpy as np
from joblib import Parallel, delayed
from scipy.special import log_softmax
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from benchmarks.inputs import Split, load_split
from benchmarks.ist import DEGREE, N_CLASSES, run_plain_lbfgs
from benchmarks.lvq import run_olvq1
from reproduce.reducers.ist.polynomial import Monomials
from reproduce.reducers.ist.problem import fit_whitening


def _project_with_ist(data: Split, dim: int) -> Split:
    whitening, rng = fit_whitening(data.X, np.ones(len(data.y))), np.random.RandomState(0)
    X, targets = (data.X - whitening.mean) @ whitening.forward, np.eye(N_CLASSES)[data.y].T
    terms = list(enumerate(zip(*Monomials.from_degree(dim, DEGREE), strict=True)))[1:]

    def compute_loss(T: np.ndarray, C: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        latent, monomials = T @ X.T, np.ones((len(terms) + 1, len(X)))
        for term, (parent, variable) in terms:
            monomials[term] = monomials[parent] * latent[variable]
        log_probabilities = log_softmax(C @ monomials, axis=0)
        residuals = (np.exp(log_probabilities) - targets) / len(X)
        monomial_gradient, latent_gradient = C.T @ residuals, np.zeros_like(latent)
        for term, (parent, variable) in reversed(terms):
            latent_gradient[variable] += monomial_gradient[term] * monomials[parent]
            monomial_gradient[parent] += monomial_gradient[term] * latent[variable]
        return (
            -np.vdot(targets, log_probabilities) / len(X),
            latent_gradient @ X,
            residuals @ monomials.T,
        )

    initial_transforms = [
        np.linalg.qr(whitening.loadings.T @ rng.normal(size=(16, dim)))[0].T for _ in range(5)
    ]
    results = [
        run_plain_lbfgs(compute_loss, T, np.zeros((N_CLASSES, len(terms) + 1)))
        for T in initial_transforms
    ]
    transform = min(results, key=lambda result: result.fun).x[: 16 * dim].reshape(dim, 16)
    return data.project_features(whitening.mean, np.linalg.qr(whitening.forward @ transform.T)[0].T)


def _evaluate_configuration(reducer: str, dim: int) -> None:
    start_time = time.perf_counter()
    data = (
        _project_with_ist(load_split("letter"), dim)
        if reducer == "ist"
        else load_split("letter", reducer, dim)
    )
    svm = OneVsRestClassifier(SVC(C=100, gamma=1 / 25)).fit(data.X, data.y)
    svm_error, lvq_error = data.compute_error(svm.predict(data.X_test)), run_olvq1(data).value
    seconds = time.perf_counter() - start_time
    errors = f"SVM {svm_error:.2f}, LVQ {lvq_error:.2f}"
    print(f"baseline {reducer} {dim}: {errors}, {seconds:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    configurations = [
        (reducer, dim) for dim in (8, 6, 4, 3, 2, 1) for reducer in ("pca", "lda", "ist")
    ]
    Parallel(n_jobs=2)(
        delayed(_evaluate_configuration)(*configuration)
        for configuration in [("none", 16), *configurations]
    )
