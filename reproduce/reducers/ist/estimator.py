"""Tuerk's implicit softmax transform."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from threadpoolctl import ThreadpoolController

from reproduce.numerics.compiled import Array
from reproduce.numerics.gaussian import split_into_blocks, to_dense
from reproduce.numerics.outliers import clip_features, compute_clip_bounds
from reproduce.numerics.validation import (
    check_is_fitted,
    compute_weighted_targets,
    encode_labels,
    require_choice,
    require_integer,
    require_positive,
    sum_duplicates,
    validate_data,
)
from reproduce.reducers.ist.loss import WeightedKLLoss
from reproduce.reducers.ist.optimizer import Penalty, Solution, initialize_solution, minimize_loss
from reproduce.reducers.ist.polynomial import Monomials
from reproduce.reducers.ist.problem import Problem, Whitening
from reproduce.reducers.ist.selection import select_linear_features, select_nonlinear_features
from reproduce.reducers.ist.size import (
    WIDE_THRESHOLD,
    check_coefficient_count,
    count_monomials,
    is_wide,
)
from reproduce.reducers.projection import compute_principal_axes, normalize_signs, project_samples
from reproduce.reducers.threads import Mapper, open_thread_pool

_INPUT_CHECKS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
_MAX_DENSIFIED_SIZE = 10**8
_BLAS = ThreadpoolController()
_SCREENING_TOL_FACTOR = 20  # multi-start screening uses this multiple of `tol`
_SCREENING_SAMPLES, _SCREENING_COMPONENTS = 8000, 128  # the screening's limits on large data
_LARGE_SIZE = 500_000  # the number of entries in X from which screening may use a subsample
_RANK_TOLERANCE = 1e-14  # of the largest residual variance; less is rounding error
_MIN_INFORMATION = 1e-4  # a direction with less than this fraction of the maximum is unused


class IST(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator):
    """A linear projection, trained jointly with a polynomial softmax classifier on its output.

    The paper's unmodified method is `IST(alpha=0, init="random", n_init=5, fill=False)`.

    Parameters
    ----------
    n_components : int, default=2
        The dimension of the projection, at most n_features.
    degree : int or "auto", default="auto"
        The polynomial degree. "auto" is the highest, up to 3, with four samples per coefficient and
        at most 1,000 coefficients. It is 1 on wide data: over 40 features, and under five samples
        per feature.
    alpha : float, default=3.0
        Strength of the L2 penalty on the coefficients and on the projection of standardized
        features, relative to the loss summed over samples. It prevents overfitting on separable
        data. Above 40 features the projection's penalty grows quadratically, up to 256 times.
    init : {"auto", "random", "white"}, default="auto"
        "auto" initializes from LDA, then PCA, then at random. "random" draws directions in the
        units of X, and "white" in whitened coordinates.
    n_init : int, default=4
        The number of initializations, of which the lowest objective is kept. With `init="auto"`
        they are screened at a looser tolerance, and only the best is run to convergence. On large
        data three times as many are screened, on a subsample and its leading principal components.
        At degree 1, with K - 1 components or more for K classes, one suffices and is used.
    max_iter : int, default=1500
        The maximum number of quasi-Newton iterations per initialization.
    tol : float, default=2e-5
        Stop when the mean loss decreases by less than this per iteration.
    fill : bool, default=True
        Replace directions that the polynomials do not use by those of largest residual variance.
    random_state : int, RandomState or None, default=None
        Seeds the random initializations, and the subsamples that estimate the curvature.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights of each class. "balanced" gives every class the same total.
    n_jobs : int or None, default=None
        The number of threads that evaluate the loss on large data. It does not affect the result.
    max_features : int or None, default=None
        Select this many features, by forward selection. This is our addition, and not in the paper.
        From degree 2, it finds features that matter only in interactions.
    orthogonalize : bool, default=True
        Apply Gram-Schmidt to the fitted rows, as the paper does. False only scales each to norm 1,
        which leaves the angles between them to the optimizer. It affects `transform` alone.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Rows of norm 1 in the units of X, and orthogonal unless `orthogonalize` is False.
    mean_ : ndarray of shape (n_features,)
        `transform` is `(X - mean_) @ components_.T`.
    low_, high_ : ndarray of shape (n_features,)
        Clip bounds for fitting and prediction, infinite unless a feature has extreme outliers.
    projection_ : ndarray of shape (n_features, n_variables)
        Maps `X - mean_` to the polynomials' variables.
    polynomial_coef_ : ndarray of shape (n_classes, n_monomials)
        The polynomials, in the order of scikit-learn's PolynomialFeatures. The last is zero.
    support_ : ndarray of shape (n_features,)
        The mask of the features that `max_features` selects. The others have zero loadings.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the Fisher information, per standard deviation of the feature.
    classes_ : ndarray of shape (n_classes,)
    degree_ : int
    loss_ : float
        Equation 3 divided by the total weight, without the penalty.
    n_iter_ : int
        The number of iterations from the best initialization.

    References
    ----------
    A. Tuerk, "Implicit softmax transforms for dimensionality reduction", ICASSP 2008.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> IST(n_components=2, random_state=0).fit_transform(X, y).shape
    (150, 2)
    """

    # The attribute is stored as "coef". It is not called `coef_`, because scikit-learn's feature
    # selectors would read that as weights of the features.
    _stored_names: ClassVar = {"polynomial_coef": "coef"}

    def __init__(
        self,
        n_components: int = 2,
        degree: int | str = "auto",
        alpha: float = 3.0,
        init: str = "auto",
        n_init: int = 4,
        max_iter: int = 1500,
        tol: float = 2e-5,
        fill: bool = True,
        random_state: int | np.random.RandomState | None = None,
        *,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        max_features: int | None = None,
        orthogonalize: bool = True,
    ) -> None:
        self.n_components = n_components
        self.degree = degree
        self.alpha = alpha
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.fill = fill
        self.random_state = random_state
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.max_features = max_features
        self.orthogonalize = orthogonalize

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @property
    def _is_convex(self) -> bool:
        """Whether the model is a linear softmax, which K − 1 directions express in full.

        It then has no poor local minimum, and `fill` supplies any further directions.
        """
        is_linear = self.degree_ == 1 and self.init == "auto" and self.fill
        return is_linear and self.n_components >= len(self.classes_) - 1

    def check_parameters(self) -> None:
        """Raise ValueError if a hyperparameter is invalid, as `fit` would."""
        for name in "n_components", "n_init", "max_iter":
            require_integer(name, getattr(self, name))
        if self.degree != "auto":
            require_integer("degree", self.degree)
        require_positive("alpha", self.alpha, zero=True)
        require_positive("tol", self.tol, zero=True)
        require_choice("init", self.init, ("auto", "random", "white"))
        if self.max_features is not None:
            require_integer("max_features", self.max_features, self.n_components)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, feature_groups: Any = None) -> Self:
        """Fit the projection and the polynomials, and return self.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            Class labels, or class probabilities (soft labels).
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k equals k duplicates. Weights with a mean under 1 are scaled to mean 1.
        feature_groups : array-like of shape (n_features,), default=None
            Features with equal values, such as the one-hot encoding of a categorical variable,
            count as one towards `max_features`, and are kept or dropped together.
        """
        self.check_parameters()
        X, targets = self._prepare_data(X, y, sample_weight)
        if self.n_components > X.shape[1]:
            raise ValueError(f"n_components={self.n_components} exceeds n_features={X.shape[1]}.")
        groups = np.arange(X.shape[1]) if feature_groups is None else np.asarray(feature_groups)
        if groups.shape != (X.shape[1],):
            raise ValueError(f"feature_groups must have shape {X.shape[1:]}, not {groups.shape}.")
        self.degree_ = self._choose_degree(targets.sum(), X.shape[1])
        check_coefficient_count(self.n_components, self.degree_, len(self.classes_))
        # L-BFGS amplifies rounding, and BLAS rounds differently for each number of threads.
        with _BLAS.limit(limits=1, user_api="blas"), open_thread_pool(self.n_jobs) as mapper:
            self._fit_projection(X, targets, groups, mapper)
        return self

    def get_support(self, indices: bool = False) -> Array:
        """Return the mask of the selected features.

        Parameters
        ----------
        indices : bool, default=False
            Return their indices instead.
        """
        check_is_fitted(self)
        support = getattr(self, "support_", np.ones(self.n_features_in_, bool))
        return np.flatnonzero(support) if indices else support.copy()

    def get_gradient_seconds(self) -> float:
        """Return the duration of the fastest evaluation of the gradient in `fit`."""
        return self._timer.min_seconds

    def _fit_projection(self, X: Array, targets: Array, groups: Array, mapper: Mapper) -> None:
        """Fit the model to the unique samples `X` and their weighted `targets`.

        `groups` says which features count as one in feature selection, and `mapper` runs the
        threads.
        """
        rng = check_random_state(self.random_state)
        self.low_, self.high_ = compute_clip_bounds(X, targets.sum(axis=1))
        X = clip_features(X, self.low_, self.high_)
        n_latent = len(self.classes_) - 1 if self._is_convex else self.n_components
        make_problem = partial(
            Problem,
            targets=targets,
            n_components=n_latent,
            degree=self.degree_,
            alpha=self.alpha,
            mapper=mapper,
        )

        def solve_on(X: Array, is_subset: bool = True) -> tuple[Problem, Solution]:
            factor = _scale_penalty_by_count if is_subset else _scale_penalty_by_rank
            problem = make_problem(X, penalty_factor=factor)
            return problem, self._solve_problem(problem, rng)

        features: Array | slice = slice(None)
        if self.max_features is None or self.max_features >= len(np.unique(groups)):
            problem, best = solve_on(X, is_subset=False)
        elif self.degree_ == 1:  # there are no poor local minima, so one initialization suffices
            features = select_linear_features(X, targets, groups, self.max_features)
            problem = make_problem(X[:, features], penalty_factor=_scale_penalty_by_count)
            initial = problem.initialize_solution(next(problem.iter_initializations("auto", rng)))
            best = problem.minimize_loss(initial, self.max_iter, self.tol, rng)
        else:
            features = select_nonlinear_features(X, targets, groups, self.max_features, solve_on)
            problem, best = solve_on(X[:, features])
        if best.improvement > self.tol:
            message = f"IST did not converge in max_iter={self.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        self._set_attributes(problem, best, features)

    def _set_attributes(self, problem: Problem, best: Solution, features: Array | slice) -> None:
        """Set the fitted attributes from `best`, the solution of `problem` on `features`."""
        loss, n_features = problem.loss, self.n_features_in_
        self.loss_, self.n_iter_ = float(loss(best.transform, best.coefficients)[0]), best.n_iter
        importances = np.zeros(n_features)
        importances[features] = problem.compute_importances(best)
        self.feature_importances_ = importances / (importances.sum() or 1)
        used = _find_informative_directions(best.transform, loss) if self.fill else best.transform
        self.mean_, self.support_ = np.zeros(n_features), np.zeros(n_features, bool)
        self.components_ = np.zeros((self.n_components, n_features))
        self.projection_ = np.zeros((n_features, problem.n_latent))
        self.mean_[features], self.support_[features] = problem.whitening.mean, True
        self.components_[:, features] = _complete_basis(used, problem.whitening, self.n_components)
        if not self.orthogonalize:
            rows = normalize_signs(used @ problem.whitening.forward.T)
            self.components_[: len(rows), features] = rows / np.linalg.norm(rows, axis=1)[:, None]
        self.projection_[features] = problem.compute_projection(best)
        self.polynomial_coef_ = best.coefficients - best.coefficients[-1]  # equation 1
        self._timer = loss.timer

    def _prepare_data(self, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array]:
        """Return the unique samples of `X`, and their weighted targets: w_x p_n(x) of equation 3.

        The targets combine the labels or probabilities `y` with `sample_weight` and the class
        weights.
        """
        shape = np.asarray(y).shape
        is_soft = len(shape) == 2 and shape[1] > 1
        X, y = validate_data(self, X, y, multi_output=is_soft, **_INPUT_CHECKS)
        if sparse.issparse(X) and X.shape[0] * X.shape[1] > _MAX_DENSIFIED_SIZE:
            raise ValueError(
                f"Whitening in IST makes sparse X dense, and {X.shape[0]:,} × "
                f"{X.shape[1]:,} values exceed the limit of {_MAX_DENSIFIED_SIZE:,}. Reduce "
                "n_features first, for example with TruncatedSVD."
            )
        if is_soft:
            targets, self.classes_ = np.array(y, float), np.arange(shape[1])
            if targets.min() < 0 or not np.allclose(targets.sum(axis=1), 1, atol=1e-4):
                raise ValueError("Each row of a 2D y must be class probabilities that sum to 1.")
        else:
            self.classes_, codes = encode_labels(y)
            targets = np.eye(len(self.classes_))[codes]
        targets = compute_weighted_targets(targets, self.classes_, sample_weight, self.class_weight)
        # Merging duplicates makes a weight of 2 equal a repeated sample, in any sample order.
        X = np.ascontiguousarray(to_dense(X))
        order = np.argsort(X.view(f"V{X.itemsize * X.shape[1]}")[:, 0])
        order = order[targets[order].any(axis=1)]
        X = X[order]
        first_indices = np.flatnonzero(np.r_[True, (X[1:] != X[:-1]).any(axis=1)])
        targets = np.add.reduceat(targets[order], first_indices)
        return X if len(first_indices) == len(X) else X[first_indices], targets

    def _choose_degree(self, total_weight: float, n_features: int) -> int:
        if self.degree != "auto":
            return int(self.degree)
        if is_wide(total_weight, n_features):
            return 1
        max_monomials = min(total_weight / 4, 1000) / (len(self.classes_) - 1)
        return next(
            (p for p in (3, 2) if count_monomials(self.n_components, p) <= max_monomials), 1
        )

    def _solve_problem(self, problem: Problem, rng: np.random.RandomState) -> Solution:
        """Return the best solution of `problem` from several initializations, drawn with `rng`."""
        loss, penalty, whitened = problem.loss, problem.penalty, problem.whitened
        inits = problem.iter_initializations(self.init, rng)
        if self.init != "auto":
            return self._run_multistart(loss, penalty, islice(inits, self.n_init), self.tol, rng)
        if self._is_convex:
            initial = problem.initialize_solution(next(inits))
            return problem.minimize_loss(initial, self.max_iter, self.tol, rng)
        screening_tol = _SCREENING_TOL_FACTOR * self.tol
        n_pcs = min(whitened.shape[1], _SCREENING_COMPONENTS)
        if whitened.size < max(_LARGE_SIZE, 6 * min(len(whitened), _SCREENING_SAMPLES) * n_pcs):
            best = self._run_multistart(
                loss, penalty, islice(inits, self.n_init), screening_tol, rng
            )
        else:
            indices = rng.permutation(len(whitened))[:_SCREENING_SAMPLES]
            subsample, targets = whitened[indices, :n_pcs], problem.targets[indices]
            transform = self._run_multistart(
                WeightedKLLoss(subsample, targets, problem.n_latent, self.degree_),
                Penalty(penalty.feature_weights[:n_pcs], penalty.monomial_weights),
                (init[:, :n_pcs] for init in islice(inits, 3 * self.n_init)),
                screening_tol,
                rng,
            ).transform
            # Discard the polynomials, which can extrapolate badly outside the subsample.
            padding = [(0, 0), (0, whitened.shape[1] - n_pcs)]
            best = initialize_solution(loss, penalty, np.pad(transform, padding))
        return minimize_loss(loss, penalty, best, self.max_iter, self.tol, rng)

    def _run_multistart(
        self,
        loss: WeightedKLLoss,
        penalty: Penalty,
        inits: Iterator[Array],
        tol: float,
        rng: np.random.RandomState,
    ) -> Solution:
        solutions = (
            minimize_loss(
                loss, penalty, initialize_solution(loss, penalty, init), self.max_iter, tol, rng
            )
            for init in inits
        )
        return min(solutions, key=lambda solution: solution.objective)

    def _validate_input(self, X: Any) -> Any:
        check_is_fitted(self)
        return sum_duplicates(validate_data(self, X, reset=False, **_INPUT_CHECKS))

    def transform(self, X: Any) -> Array:
        """Return the projection, of shape (n_samples, n_components).

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        X = self._validate_input(X)
        return project_samples(X, self.mean_, self.components_.T).astype(X.dtype, copy=False)

    def predict_proba(self, X: Any) -> Array:
        """Return the class probabilities (equation 1), of shape (n_samples, n_classes).

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        X = clip_features(self._validate_input(X), self.low_, self.high_)
        latent = project_samples(X, self.mean_, self.projection_)
        monomials = Monomials.from_degree(latent.shape[1], self.degree_)
        blocks = split_into_blocks(len(latent), len(monomials.parent))
        logits = [
            self.polynomial_coef_ @ monomials.evaluate_terms(latent[block].T) for block in blocks
        ]
        return softmax(np.hstack(logits).T, axis=1)

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]


def _scale_penalty_by_rank(n_features: int, rank: int) -> float:
    """Return the factor on the projection's penalty, which grows with the `rank` of the features.

    A projection of many features overfits before a small polynomial does. `n_features` is unused.
    """
    return float(np.clip(rank / WIDE_THRESHOLD, 1, 16)) ** 2


def _scale_penalty_by_count(n_features: int, rank: int) -> float:
    """Return the factor on the projection's penalty for a selection of `n_features` features.

    The effective penalty on the projected samples is then the same for any number of selected
    features. `rank` is unused.
    """
    return n_features / 5


def _find_informative_directions(transform: Array, loss: WeightedKLLoss) -> Array:
    """Return the directions in the span of `transform` that `loss` depends on.

    They are sorted by descending Fisher information.
    """
    basis, triangle = np.linalg.qr(transform.T)
    information, axes = np.linalg.eigh(triangle @ loss.compute_latent_information() @ triangle.T)
    return (basis @ axes[:, information > _MIN_INFORMATION * information[-1]]).T[::-1]


def _complete_basis(transform: Array, whitening: Whitening, n_components: int) -> Array:
    """Return `n_components` orthonormal rows in the units of X that begin with `transform`.

    `transform` is in the coordinates of `whitening`, and is orthonormalized by Gram-Schmidt. Any
    further rows are the directions of largest residual variance.
    """
    basis = np.linalg.qr(whitening.forward @ transform.T)[0]
    if basis.shape[1] < n_components:
        remainder = whitening.loadings - basis @ (basis.T @ whitening.loadings)
        axes = compute_principal_axes(remainder.T, _RANK_TOLERANCE)[1][:, :n_components]
        padding = np.eye(len(basis), n_components)
        basis = np.linalg.qr(np.hstack([basis, axes, padding])[:, :n_components])[0]
    return normalize_signs(basis.T)
