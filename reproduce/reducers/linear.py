"""The linear baselines. Each is a mean and a set of components in the units of the input."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, cg
from sklearn import decomposition
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.linear_model import RidgeClassifier
from sklearn.utils import Tags, check_random_state

from reproduce.numerics.compiled import Array, compile_with_numba, compute_exp
from reproduce.numerics.gaussian import to_dense
from reproduce.numerics.outliers import find_varying_features
from reproduce.numerics.validation import (
    check_is_fitted,
    encode_labels,
    require_choice,
    require_integer,
    require_positive,
    sum_duplicates,
    validate_data,
)
from reproduce.reducers.projection import compute_principal_axes, normalize_signs, project_samples

_RANK_TOLERANCE = 1e-4  # on standard deviations, as in scikit-learn's LDA
_MIN_WITHIN_STD = 1e-6  # as a fraction of the feature's total standard deviation
_MIN_ICA_STD = 1e-7  # relative to the first principal component; less is rounding error
_MAX_INITIAL_STD = 10  # so that a component that separates one class does not dominate NCA


class LinearReducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The base class of transformers whose `fit` sets `mean_` and `components_`."""

    n_components: int
    mean_: Array
    components_: Array

    def _prepare_fit(self, X: Any, y: Any = None) -> tuple[Any, Any]:
        """Return the validated `X` and the encoded `y`, and set `mean_`."""
        require_integer("n_components", self.n_components)
        checks: dict[str, Any] = {
            "accept_sparse": "csr",
            "dtype": np.float64,
            "ensure_min_samples": 2,
        }
        if self.__sklearn_tags__().target_tags.required:
            X, y = validate_data(self, X, y, **checks)
            y = encode_labels(y)[1]
        else:
            X = validate_data(self, X, **checks)
        if self.n_components > X.shape[1]:
            raise ValueError(f"n_components={self.n_components} exceeds n_features={X.shape[1]}.")
        if sparse.issparse(X):
            X = sparse.csr_array(sum_duplicates(X))
        self.mean_ = X.mean(axis=0)
        return X, y

    def transform(self, X: Any) -> Array:
        """Return `(X - mean_) @ components_.T`, of shape (n_samples, n_components).

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        check_is_fitted(self, "components_")
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        return project_samples(X, self.mean_, self.components_.T)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = not isinstance(self, PCA | ICA)
        return tags


class PCA(LinearReducer):
    """Principal component analysis, without whitening and with an exact solver.

    Parameters
    ----------
    n_components : int, default=2
        The number of components.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    mean_ : ndarray of shape (n_features,)
    """

    def __init__(self, n_components: int = 2) -> None:
        self.n_components = n_components

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the principal components, and return self.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        """
        X, _ = self._prepare_fit(X)
        if self.n_components > X.shape[0]:
            raise ValueError(f"n_components={self.n_components} exceeds n_samples={X.shape[0]}.")
        if sparse.issparse(X) and self.n_components < min(X.shape):
            pca = decomposition.PCA(self.n_components, svd_solver="arpack", random_state=0)
            axes = pca.fit(X).components_.T
        else:
            axes = compute_principal_axes(to_dense(X) - self.mean_, 1e-15)[1][
                :, : self.n_components
            ]
            padding = np.eye(X.shape[1], self.n_components - axes.shape[1])  # beyond the rank of X
            axes = np.linalg.qr(np.hstack([axes, padding]))[0]
        self.components_ = normalize_signs(axes.T)
        return self


class ICA(LinearReducer):
    """Independent component analysis: scikit-learn's FastICA, on the leading principal components.

    FastICA's sources have variance 1, to which a kernel width in the units of X does not apply.
    They are rescaled to those units, as `scale` says.

    Parameters
    ----------
    n_components : int, default=2
        The number of components. Those beyond the rank of X are zero.
    scale : {"unit", "variance"}, default="unit"
        Scale each component to norm 1, as LDA does, or all by one factor, to PCA's total variance.
    random_state : int, RandomState or None, default=None
        Seeds the initial unmixing matrix.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    mean_ : ndarray of shape (n_features,)

    References
    ----------
    A. Hyvärinen, J. Karhunen and E. Oja, "Independent component analysis", Wiley 2001.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> ICA(n_components=2, random_state=0).fit_transform(load_iris().data).shape
    (150, 2)
    """

    def __init__(
        self,
        n_components: int = 2,
        scale: str = "unit",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.random_state = random_state

    def check_parameters(self) -> None:
        """Raise ValueError if a hyperparameter is invalid, as `fit` would."""
        require_choice("scale", self.scale, ("unit", "variance"))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the independent components, and return self.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        """
        self.check_parameters()
        pca = PCA(self.n_components).set_output(transform="default")
        X, _ = self._prepare_fit(X)
        # FastICA's own whitening needs dense input, and amplifies rounding beyond the rank of X.
        scores = pca.fit_transform(X)
        stds = scores.std(axis=0)
        rank = np.count_nonzero(stds > _MIN_ICA_STD * stds[0])
        self.components_ = np.zeros_like(pca.components_)
        if rank:
            stds, axes = stds[:rank], pca.components_[:rank]
            ica = decomposition.FastICA(whiten=False, random_state=self.random_state)
            rows = ica.fit(scores[:, :rank] / stds).components_ / stds @ axes
            if self.scale == "unit":
                rows /= np.linalg.norm(rows, axis=1, keepdims=True)
            else:
                rows *= np.sqrt(np.mean(stds**2))
            self.components_[:rank] = normalize_signs(rows)
        return self


class LDA(LinearReducer):
    """Fisher's linear discriminant analysis. K classes have at most K - 1 components.

    Parameters
    ----------
    n_components : int, default=2
        The number of components. Those beyond the rank of the class means are zero.
    scale : {"unit", "whitened", "max"}, default="unit"
        Scale each component to norm 1, to within-class variance 1, or to a largest entry of 1.
    ridge : float or None, default=None
        Restrict the components to the span of a ridge regression on one-hot targets, with this
        penalty. 0 gives unregularized LDA. For sparse X without `shrinkage`, None means 1, which
        avoids a dense covariance.
    shrinkage : float from 0 to 1 or None, default=None
        Shrinkage of the within-class covariance towards its diagonal. Excludes `ridge`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    mean_ : ndarray of shape (n_features,)
    """

    def __init__(
        self,
        n_components: int = 2,
        scale: str = "unit",
        ridge: float | None = None,
        shrinkage: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.ridge = ridge
        self.shrinkage = shrinkage

    def check_parameters(self) -> None:
        """Raise ValueError if a hyperparameter is invalid, as `fit` would."""
        require_choice("scale", self.scale, ("unit", "whitened", "max"))
        if self.ridge is not None:
            require_positive("ridge", self.ridge, zero=True)
        if self.shrinkage is not None:
            require_shrinkage(self.shrinkage)
            if self.shrinkage and self.ridge is not None:
                raise ValueError(
                    f"LDA accepts ridge or shrinkage, not both: got ridge={self.ridge!r} and "
                    f"shrinkage={self.shrinkage!r}."
                )

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the discriminant components, and return self.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        """
        self.check_parameters()
        X, labels = self._prepare_fit(X, y)
        if self.shrinkage or not (self.ridge or sparse.issparse(X)):
            directions = _compute_discriminants(X, labels, self.shrinkage or 0)
        else:
            regression = RidgeClassifier(alpha=1.0 if self.ridge is None else self.ridge)
            span = np.atleast_2d(regression.fit(X, labels).coef_).T
            directions = span @ _compute_discriminants(X @ span, labels, 0)
        directions = directions[:, : self.n_components]
        if self.scale == "unit":
            directions = directions / np.linalg.norm(directions, axis=0)
        elif self.scale == "max":
            directions = directions / abs(directions).max(axis=0)
        n_missing = self.n_components - directions.shape[1]
        self.components_ = np.pad(normalize_signs(directions.T), [(0, n_missing), (0, 0)])
        return self


def require_shrinkage(shrinkage: Any) -> None:
    """Raise ValueError unless `shrinkage` is a number from 0 to 1."""
    require_positive("shrinkage", shrinkage, zero=True)
    if shrinkage > 1:
        raise ValueError(f"shrinkage must be from 0 to 1, not {shrinkage!r}.")


def _compute_discriminants(X: Any, labels: Array, shrinkage: float) -> Array:
    """Return all discriminant directions of `X` and `labels`, as columns.

    Each has variance 1 under the within-class covariance, after `shrinkage` towards its diagonal.
    """
    sizes = np.bincount(labels)
    n_samples = len(labels)
    averaging = sparse.csr_array((1 / sizes[labels], (labels, np.arange(n_samples))))
    mean, varies = X.mean(axis=0), find_varying_features(X)
    if sparse.issparse(X):
        means = (averaging @ X).toarray()
        within = np.maximum(X.power(2).sum(axis=0) - sizes @ means**2, 0) / n_samples
    else:
        X, mean = X - mean, 0
        means = averaging @ X
        X -= means[labels]
        within = np.einsum("ij,ij->j", X, X) / n_samples
    between = np.sqrt(sizes / n_samples)[:, None] * (means - mean)
    min_within = _MIN_WITHIN_STD**2 * (between**2).sum(axis=0)
    inverse = varies / np.sqrt(np.where(varies, np.maximum(within, min_within), 1))
    between *= inverse
    if sparse.issparse(X):

        def apply_covariance(direction: Array) -> Array:
            scaled = direction * inverse
            residuals = X @ scaled - (means @ scaled)[labels]
            return (1 - shrinkage) / n_samples * inverse * (residuals @ X) + shrinkage * direction

        operator = LinearOperator((len(inverse),) * 2, apply_covariance, dtype=float)
        solved = np.column_stack([cg(operator, row, rtol=1e-8)[0] for row in between])
        basis = np.linalg.qr(solved)[0]
        variances, axes = np.linalg.eigh(
            basis.T @ np.column_stack([apply_covariance(column) for column in basis.T])
        )
        axes = basis @ axes
    else:
        X *= inverse / np.sqrt(n_samples)
        variances, axes = compute_principal_axes(X, _RANK_TOLERANCE**2)
        # Along an axis without within-class variance, any difference of the means separates the
        # classes. Such axes are kept, unless there are so many features that they exist by chance.
        null_part = between - between @ axes @ axes.T
        if not shrinkage and varies.sum() > n_samples - len(sizes) and axes.shape[1]:
            null_part *= within <= min_within
        _, singular_values, null_axes = np.linalg.svd(null_part, full_matrices=False)
        threshold = 1e-9 * np.linalg.norm(between) if shrinkage else 0.01
        null_axes = null_axes[singular_values > threshold]
        axes = np.hstack([axes, null_axes.T])
        variances = (1 - shrinkage) * np.pad(variances, (0, len(null_axes))) + shrinkage
    whitener = axes / np.sqrt(np.maximum(variances, _RANK_TOLERANCE**2))
    _, separations, rotation = np.linalg.svd(between @ whitener, full_matrices=False)
    keep = separations > _RANK_TOLERANCE * min(separations.max(initial=0), 1)
    return inverse[:, None] * (whitener @ rotation[keep][: len(sizes) - 1].T)


class PLS(LinearReducer):
    """Partial least squares on one-hot targets (PLS-DA), without feature scaling.

    Parameters
    ----------
    n_components : int, default=2
        The number of components, which may exceed the number of classes.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    mean_ : ndarray of shape (n_features,)
    """

    def __init__(self, n_components: int = 2) -> None:
        self.n_components = n_components

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the components, and return self.

        This is Dayal and MacGregor's kernel algorithm, which deflates only X.T @ Y.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        """
        X, labels = self._prepare_fit(X, y)
        X, mean = (X, self.mean_) if sparse.issparse(X) else (X - self.mean_, 0 * self.mean_)
        one_hot = np.eye(labels.max() + 1)[labels]
        covariance = X.T @ (one_hot - one_hot.mean(axis=0))
        negligible = 1e-13 * np.linalg.norm(covariance)
        # Components stay zero once the earlier ones explain all the covariance.
        rotations, loadings = np.zeros((2, self.n_components, X.shape[1]))
        for k in range(self.n_components):
            axes, singular_values, _ = np.linalg.svd(covariance, full_matrices=False)
            if singular_values[0] <= negligible:
                break
            rotations[k] = axes[:, 0] - loadings @ axes[:, 0] @ rotations
            scores = X @ rotations[k] - mean @ rotations[k]
            loadings[k] = scores @ X / (scores @ scores)
            covariance -= np.outer(loadings[k], rotations[k] @ covariance)
        self.components_ = normalize_signs(rotations)
        return self


class NCA(LinearReducer):
    """Neighborhood components analysis (Goldberger et al. 2004), with scikit-learn's defaults.

    The loss is computed per sample, without scikit-learn's (n_samples, n_samples) matrices.

    Parameters
    ----------
    n_components : int, default=2
        The number of components.
    max_rows : int, default=5000
        Fit on a random subsample of at most this size. Time is quadratic in it.
    random_state : int, RandomState or None, default=None
        Seeds the subsample.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    mean_ : ndarray of shape (n_features,)
    row_cap_ : int
        `max_rows`, present only if n_samples exceeded it.
    """

    def __init__(
        self,
        n_components: int = 2,
        max_rows: int = 5000,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.max_rows = max_rows
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the components by L-BFGS, and return self.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        """
        require_integer("max_rows", self.max_rows, 2)
        X, labels = self._prepare_fit(X, y)
        self.__dict__.pop("row_cap_", None)
        if len(labels) > self.max_rows:
            rng = check_random_state(self.random_state)
            indices = rng.permutation(len(labels))[: self.max_rows]
            X, labels, self.row_cap_ = X[indices], labels[indices], self.max_rows
        X = to_dense(X)
        initial, args = self._initialize_components(X, labels), (X - self.mean_, labels)
        limits = {"tol": 1e-5, "options": {"maxiter": 50}}  # scikit-learn's defaults
        result = minimize(compute_nca_loss, initial.ravel(), args, "L-BFGS-B", jac=True, **limits)
        self.components_ = result.x.reshape(initial.shape)
        return self

    def _initialize_components(self, X: Array, labels: Array) -> Array:
        """Return the initial components for `X` and `labels`, chosen as in scikit-learn's NCA.

        Our LDA replaces scikit-learn's, which amplifies rounding and drops informative features.
        """
        if self.n_components < len(np.unique(labels)):
            lda = LDA(self.n_components, scale="whitened")
            stds = lda.fit_transform(X, labels).std(axis=0)
            return lda.components_ / np.maximum(stds / _MAX_INITIAL_STD, 1)[:, None]
        if self.n_components < min(X.shape):
            return PCA(self.n_components).fit(X).components_
        return np.eye(self.n_components, X.shape[1])


def compute_nca_loss(flat_components: Array, X: Array, labels: Array) -> tuple[float, Array]:
    """Return NCA's loss at `flat_components`, and its gradient.

    The loss is minus the expected number of samples of `X` whose neighbor has the same label in
    `labels`.
    """
    latent = flat_components.reshape(-1, X.shape[1]) @ X.T
    latent_grad = np.zeros_like(latent)
    return -_sum_correct_probabilities(latent, labels, latent_grad), (latent_grad @ X).ravel()


@compile_with_numba
def _sum_correct_probabilities(latent: Array, labels: Array, latent_grad: Array) -> float:
    """Return the expected number of samples whose stochastic neighbor shares their `labels`.

    `latent` has shape (n_components, n_samples), and the loss's gradient is added to `latent_grad`.
    """
    n_samples, total = len(labels), 0.0
    weights = np.empty(n_samples)
    for i in range(n_samples):
        weights[:] = 0
        for axis in latent:
            coordinate = axis[i]
            for j in range(n_samples):
                weights[j] += (axis[j] - coordinate) ** 2
        weights[i] = np.inf
        nearest = weights.min()
        for j in range(n_samples):
            weights[j] = compute_exp(nearest - weights[j])
        normalizer = correct = 0.0
        for j in range(n_samples):
            normalizer += weights[j]
            correct += weights[j] * (labels[j] == labels[i])
        total += correct / normalizer
        for j in range(n_samples):
            weights[j] *= 2 * ((labels[j] == labels[i]) - correct / normalizer) / normalizer
        for k in range(len(latent)):
            latent_grad[k, i] += _add_gradient(latent[k], latent[k, i], weights, latent_grad[k])
    return total


@compile_with_numba
def _add_gradient(axis: Array, coordinate: float, weights: Array, gradient: Array) -> float:
    """Return one sample's gradient along `axis`, and add the other samples' terms to `gradient`.

    `coordinate` is the sample's position on the axis, and `weights` are those of its pairs.
    """
    total = 0.0
    for j in range(len(axis)):
        term = weights[j] * (coordinate - axis[j])
        gradient[j] -= term
        total += term
    return total
