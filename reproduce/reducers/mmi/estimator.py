"""MMI as a scikit-learn transformer."""

import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from reproduce.numerics.compiled import Array
from reproduce.numerics.gaussian import to_dense
from reproduce.numerics.outliers import clip_features, compute_clip_bounds, find_varying_features
from reproduce.numerics.validation import require_integer, require_positive
from reproduce.reducers.linear import LinearReducer, require_shrinkage
from reproduce.reducers.mmi.objective import compute_mutual_information
from reproduce.reducers.projection import compute_principal_axes, normalize_signs
from reproduce.reducers.timing import Timer

_RANK_TOLERANCE = 1e-14  # of the largest variance; less is rounding error


class _Solution(NamedTuple):
    objective: float
    directions: Array
    n_iter: int
    reached_max_iter: bool  # in the last stage


class MMI(LinearReducer):
    """Torkkola's maximum mutual information transform, a supervised linear projection.

    It maximizes the quadratic mutual information between the labels and Parzen estimates of the
    projected samples' densities, over projections of the whitened samples with orthonormal rows.
    The kernel width is halved after each stage of L-BFGS, since a wide kernel has fewer local
    maxima. Extreme outliers are clipped for the fit, and sparse input is made dense.

    Parameters
    ----------
    n_components : int, default=2
        The dimension of the projection, at most n_features.
    width : float, default=0.25
        The last stage's Parzen σ, as a fraction of the whitened samples' root-mean-square distance
        from their mean in the first `n_components` principal components.
    shrinkage : float from 0 to 1, default=0.1
        Shrinkage of the whitening covariance towards its diagonal. 0 whitens fully, and 1 only
        standardizes the features. At any value, the fit is independent of the units of X.
    n_stages : int, default=3
        The number of kernel widths.
    n_init : int, default=3
        The number of initializations, of which the highest objective is kept: LDA, PCA, and then
        random ones.
    max_pairs : int or None, default=1_000_000
        With more pairs of samples, use a fixed random subset of about this size, with at least one
        pair per sample. None uses all pairs, in time quadratic in n_samples.
    max_iter : int, default=200
        The maximum number of iterations per stage.
    tol : float, default=1e-4
        End a stage when an iteration raises the objective by less than this fraction.
    random_state : int, RandomState or None, default=None
        Seeds the pairs and the random initializations.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        An orthonormal basis of the fitted subspace in the units of X, like IST's.
    mean_ : ndarray of shape (n_features,)
        `transform` is `(X - mean_) @ components_.T`.
    objective_ : float
        V_in + V_all - 2 V_between at the last width, for a kernel with a peak of 1.
    n_iter_ : int
        The number of iterations from the best initialization, over all stages.

    References
    ----------
    K. Torkkola, "Feature extraction by non-parametric mutual information maximization", JMLR 3,
    2003.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> MMI(n_components=2, random_state=0).fit_transform(X, y).shape
    (150, 2)
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        width: float = 0.25,
        shrinkage: float = 0.1,
        n_stages: int = 3,
        n_init: int = 3,
        max_pairs: int | None = 1_000_000,
        max_iter: int = 200,
        tol: float = 1e-4,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.width = width
        self.shrinkage = shrinkage
        self.n_stages = n_stages
        self.n_init = n_init
        self.max_pairs = max_pairs
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def check_parameters(self) -> None:
        """Raise ValueError if a hyperparameter is invalid, as `fit` would."""
        for name in "n_components", "n_stages", "n_init", "max_iter":
            require_integer(name, getattr(self, name))
        if self.max_pairs is not None:
            require_integer("max_pairs", self.max_pairs)
        require_positive("width", self.width)
        require_positive("tol", self.tol, zero=True)
        require_shrinkage(self.shrinkage)

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the components, and return self.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        """
        self.check_parameters()
        X, labels = self._prepare_fit(X, y)
        rng = check_random_state(self.random_state)
        order = rng.permutation(len(labels))  # so that consecutive samples are random pairs
        X, labels = to_dense(X)[order], labels[order]
        X = clip_features(X, *compute_clip_bounds(X))
        X = (X - X.mean(axis=0)) * find_varying_features(X)
        if not X.any():
            raise ValueError("Every feature of X is constant, so no projection can be fitted.")
        scales = np.where(X.any(axis=0), X.std(axis=0), 1)
        X = X / scales
        variances, axes = compute_principal_axes(X / np.sqrt(len(X)), _RANK_TOLERANCE)
        shrunk = (1 - self.shrinkage) * variances + self.shrinkage * variances.mean()
        whitener = axes / np.sqrt(shrunk)
        whitened = (X @ whitener).astype(np.float32)
        n_latent = min(self.n_components, len(variances))
        sigma = self.width * np.sqrt((variances / shrunk)[:n_latent].sum())

        self._timer = Timer()
        inits = islice(_iter_initializations(whitened, labels, n_latent, rng), self.n_init)
        results = [self._maximize_objective(init, whitened, labels, sigma) for init in inits]
        best = max(results, key=lambda result: result.objective)
        if best.reached_max_iter:
            message = f"MMI did not converge in max_iter={self.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.objective_, self.n_iter_ = best.objective, best.n_iter
        padding = np.eye(X.shape[1], self.n_components - n_latent)  # beyond the rank of X
        directions = whitener @ best.directions.T / scales[:, None]
        basis = np.linalg.qr(np.hstack([directions, padding]))[0]
        self.components_ = normalize_signs(basis.T)
        return self

    def get_gradient_seconds(self) -> float:
        """Return the duration of the fastest evaluation of the gradient in `fit`."""
        return self._timer.min_seconds

    def _maximize_objective(
        self, directions: Array, X: Array, labels: Array, final_sigma: float
    ) -> _Solution:
        """Return the solution on `X` and `labels` that starts from `directions`.

        The kernel width is halved after each stage, and is `final_sigma` in the last one.
        """
        shape, n_iter = directions.shape, 0

        def compute_loss(flat: Array, sigma: float, unit: float) -> tuple[float, Array]:
            with self._timer.measure_duration():
                value, gradient = compute_mutual_information(
                    flat.reshape(shape), X, labels, sigma, self.max_pairs
                )
            return -value / unit, -gradient.ravel() / unit

        options = {"maxiter": self.max_iter, "ftol": self.tol}
        for sigma in final_sigma * 2.0 ** np.arange(self.n_stages)[::-1]:
            initial = directions.ravel()
            unit = abs(compute_loss(initial, sigma, 1)[0]) or 1  # makes `tol` relative
            result = minimize(
                compute_loss, initial, (sigma, unit), "L-BFGS-B", jac=True, options=options
            )
            directions = np.linalg.qr(result.x.reshape(shape).T)[0].T
            n_iter += result.nit
        return _Solution(-result.fun * unit, directions, n_iter, result.status == 1)


def _iter_initializations(
    X: Array, labels: Array, n_latent: int, rng: np.random.RandomState
) -> Iterator[Array]:
    """Yield `n_latent` orthonormal rows at a time: from LDA, from PCA, and then from `rng`.

    The columns of `X` must be principal components, and `labels` are the class codes.
    """
    one_hot = np.eye(labels.max() + 1)[labels]
    between = X.T @ one_hot / np.sqrt(one_hot.sum(axis=0))
    discriminants = np.linalg.svd(between, full_matrices=False)[0][:, : labels.max()]
    principal = np.eye(X.shape[1], n_latent)
    yield np.linalg.qr(np.hstack([discriminants, principal])[:, :n_latent])[0].T
    yield principal.T
    while True:
        yield np.linalg.qr(rng.normal(size=principal.shape))[0].T
