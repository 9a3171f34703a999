"""A nonlinear map and a linear SVM, trained jointly by the method of auxiliary coordinates."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d

from reproduce.classifiers.probabilities import Calibrator, predict_probabilities
from reproduce.classifiers.svm.linear import predict_labels
from reproduce.numerics.compiled import Array
from reproduce.numerics.validation import require_choice, require_integer, require_positive
from reproduce.reducers.mac.initialization import initialize_state
from reproduce.reducers.mac.steps import Hyperplanes, Problem, State
from reproduce.reducers.rbf.base import RBFReducer
from reproduce.reducers.rbf.centers import choose_centers, compute_k_means_centers
from reproduce.reducers.rbf.network import RidgeRegression
from reproduce.reducers.threads import open_thread_pool

_INITS = ("auto", "classes", "pca", "random")
_SOLVERS = ("accelerated", "alternating")
_MIN_WEIGHT = 1e-9  # the SVM solver needs costs above zero


class Iterate(NamedTuple):
    """The state after an iteration. The initialization is iteration 0, and has stage -1."""

    iteration: int
    stage: int
    mu: float
    state: State


class EarlyStopping:
    """Tracks the validation error of each iterate, and keeps the best iterate.

    `design` holds the validation samples' centered basis functions, and `labels` and `weights` are
    their encoded labels and their weights.
    """

    best: Iterate

    def __init__(self, design: Array, labels: Array, weights: Array, min_stages: int) -> None:
        self.design, self.labels, self.weights = design, labels, weights
        self.min_stages = min_stages
        self.errors: list[float] = []

    def record_iterate(self, iterate: Iterate) -> None:
        """Record the validation error of `iterate`, and update `best`.

        During the first `min_stages` stages, the best iterate is the latest one. Afterwards, only a
        lower error replaces it.
        """
        network, hyperplanes, _ = iterate.state
        latent = self.design @ network.weights.astype(np.float32) + network.offset
        misclassified = predict_labels(hyperplanes.compute_scores(latent)) != self.labels
        error = float(np.average(misclassified, weights=self.weights))
        if iterate.stage < self.min_stages or error < self.errors[self.best.iteration] - 1e-12:
            self.best = iterate
        self.errors.append(error)


class MAC(RBFReducer):
    """Dimensionality reduction by an RBF network, trained jointly with one-vs-rest linear SVMs.

    Parameters
    ----------
    n_components : int, default=2
        The latent dimension. K classes need at most K - 1: `init="auto"` leaves further components
        0, and the other initializations fit them all.
    n_centers : int, default=1000
        The number of basis functions, at most n_samples. Fitting stores a float32 matrix of shape
        (n_samples, n_centers).
    gamma : "scale" or float, default="scale"
        The basis functions are `exp(-gamma |x - center|²)` on the rescaled features. "scale" is
        `gamma_factor` divided by the sum of their variances.
    gamma_factor : float, default=1.0
        Larger values give narrower basis functions. Ignored if `gamma` is a number.
    C : float, default=1000.0
        Weight of the hinge loss. If too small, some SVMs degenerate (w = 0) in low dimensions.
    alpha : float, default=0.02
        Weight of half the squared norm of `weights_`.
    init : {"auto", "classes", "pca", "random"}, default="auto"
        The initial latent points. "auto" gives each class a point on a sphere, with confusable
        classes as neighbors. "classes" also initializes the components beyond K - 1, at random.
        "pca" and "random" are unsupervised. With `solver="alternating"`, "auto" means "random".
    solver : {"accelerated", "alternating"}, default="accelerated"
        "alternating" is the poster's algorithm: k-means centers, and exact Z, ridge and SVM steps
        in turn. "accelerated" concentrates the centers at class boundaries, moves the hyperplanes
        within the Z-step, rescales the latent space and extrapolates the network.
    mu : float, default=2.0
        The quadratic penalty in the first stage.
    mu_factor : float, default=1.5
        The penalty grows by this factor from one stage to the next.
    n_stages : int, default=3
        The number of stages, or their maximum if `fit` is given a validation set.
    min_stages : int, default=0
        With a validation set, complete this many stages, and keep no earlier iterate.
    patience : int, default=3
        With a validation set, stop after this many consecutive stages without a lower error.
    tol : float, default=0.03
        A stage ends when an iteration lowers the objective by less than this fraction.
    max_iter : int, default=100
        The maximum number of iterations over all stages. With 0, the model is the initialization.
    standardize : bool, default=True
        Divide each feature by its standard deviation or, if sparse, by its largest magnitude.
    class_weight : dict, "balanced" or None, default=None
        The weight of each class's samples, in the objective and in the validation error. "balanced"
        gives every class the same total.
    n_jobs : int or None, default=None
        The number of threads, in addition to those of BLAS. It does not affect the result.
    random_state : int, RandomState or None, default=None
        Seeds the centers and the initialization.

    Attributes
    ----------
    low_, high_ : ndarray of shape (n_features,)
        Clip bounds of the inputs, infinite unless a feature has extreme outliers.
    mean_, scale_ : ndarray of shape (n_features,)
        Inputs then become `(x - mean_) / scale_`. After a fit on sparse X the mean is zero, except
        for nearly dense features with a large offset.
    centers_ : ndarray or sparse matrix of shape (n_centers, n_features)
        In rescaled units, and sparse after a fit on sparse X.
    gamma_ : float
    weights_ : ndarray of shape (n_centers, n_components)
    offset_ : ndarray of shape (n_components,)
    svm_coef_ : ndarray of shape (n_classes, n_components), or (1, n_components) for two classes
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The index of the iterate that was kept, or 0 for the initialization.
    mu_ : float
        The penalty of that iterate. The initialization has `mu`.
    objective_curve_, mu_curve_ : ndarray of shape (n_iterations,)
        The penalized objective and the penalty of each iteration that was run.
    validation_curve_ : ndarray of shape (n_iterations + 1,), or empty without a validation set
        The validation error, as a fraction, at initialization and after each iteration.

    References
    ----------
    W. Wang and M. Á. Carreira-Perpiñán, "The role of dimensionality reduction in
    classification", Proceedings of the AAAI Conference on Artificial Intelligence 28(1), 2014,
    doi:10.1609/aaai.v28i1.8975. We worked from the authors' poster, not from this full paper.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    >>> mac = MAC(n_components=1, random_state=0).fit(X[:150], y[:150])
    >>> mac.transform(X[150:]).shape
    (50, 1)
    >>> mac.score(X[150:], y[150:])
    1.0
    """

    # The attribute is stored as "coef". It is not called `coef_`, because scikit-learn's feature
    # selectors would read that as weights of the features.
    _stored_names: ClassVar = {"svm_coef": "coef"}

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_centers: int = 1000,
        gamma: float | str = "scale",
        gamma_factor: float = 1.0,
        C: float = 1000.0,
        alpha: float = 0.02,
        init: str = "auto",
        solver: str = "accelerated",
        mu: float = 2.0,
        mu_factor: float = 1.5,
        n_stages: int = 3,
        min_stages: int = 0,
        patience: int = 3,
        tol: float = 0.03,
        max_iter: int = 100,
        standardize: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_centers = n_centers
        self.gamma = gamma
        self.gamma_factor = gamma_factor
        self.C = C
        self.alpha = alpha
        self.init = init
        self.solver = solver
        self.mu = mu
        self.mu_factor = mu_factor
        self.n_stages = n_stages
        self.min_stages = min_stages
        self.patience = patience
        self.tol = tol
        self.max_iter = max_iter
        self.standardize = standardize
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        monitor: Callable[[int, Self], object] | None = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Fit the network and the SVMs, and return self.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        monitor : callable, default=None
            `monitor(iteration, self)` gets a usable model at initialization (0) and each iteration.
        X_val, y_val : array-like, default=None
            A validation set for early stopping. The iterate of lowest validation error is kept,
            which may be the initialization unless `min_stages` is set.
        """
        self.check_parameters()
        X, labels, variance = self._prepare_fit(X, y)
        validation = self._prepare_validation(X_val, y_val)
        self.gamma_ = float(self.gamma_factor / variance if self.gamma == "scale" else self.gamma)
        n_classes = len(self.classes_)
        class_weights = np.maximum(self._compute_class_weights(labels), _MIN_WEIGHT)
        positives = np.arange(n_classes) if n_classes > 2 else 1
        signs = np.where(labels[:, None] == positives, 1.0, -1.0)
        rng = check_random_state(self.random_state)
        self._calibrator = self._make_calibrator(X, labels, class_weights, validation)

        ridge = self.alpha / self.mu
        with open_thread_pool(self.n_jobs) as mapper:
            if is_alternating := self.solver == "alternating":
                self.centers_ = compute_k_means_centers(X, self.n_centers, rng)
            else:
                self.centers_ = choose_centers(
                    X, labels, self.n_centers, self.gamma_, ridge, rng, mapper
                )
            regression = RidgeRegression(
                X,
                self.centers_,
                self.gamma_,
                ridge,
                mapper,
                class_weights[labels],
                refactorize=is_alternating,
            )
            stopping = None
            if validation:
                val_points, val_labels = validation
                design = regression.kernel(val_points) - regression.means
                stopping = EarlyStopping(
                    design, val_labels, class_weights[val_labels], self.min_stages
                )
            problem = Problem(regression, signs, self.C, self.alpha)
            init = "random" if is_alternating and self.init == "auto" else self.init
            initial = initialize_state(problem, X, labels, self.n_components, init, rng)
            for iterate in self._iter_iterates(problem, initial, stopping):
                self._set_attributes(iterate, regression.means)
                if stopping:
                    stopping.record_iterate(iterate)
                if monitor is not None:
                    monitor(iterate.iteration, self)
        self.validation_curve_ = np.array(stopping.errors if stopping else [])
        if stopping:
            self._set_attributes(stopping.best, regression.means)
        return self

    def transform(self, X: Any) -> Array:
        """Return the latent points, of shape (n_samples, n_components), in X's precision.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        latent, dtype = self._compute_outputs(X)
        return latent.astype(dtype, copy=False)

    def decision_function(self, X: Any) -> Array:
        """Return the SVM scores, of shape (n_samples, n_classes) or, if binary, (n_samples,).

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        return self.predict_with_margins(X)[1]

    def predict(self, X: Any) -> Array:
        """Return the class with the highest SVM score for each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        return self.predict_with_margins(X)[0]

    def predict_with_margins(self, X: Any) -> tuple[Array, Array]:
        """Return the results of `predict` and `decision_function`, from one pass over X.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        scores = self._compute_scores(X)
        margins = scores[:, 0] if len(self.classes_) == 2 else scores
        return self.classes_[predict_labels(scores)], margins

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities of shape (n_samples, n_classes), largest for the predicted class.

        The first call calibrates them by 5-fold cross-validation, on a copy of the training data
        that the model keeps in memory until then. Pickling calibrates them too, so that the pickle
        does not contain that copy.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        return predict_probabilities(self, X)

    def check_parameters(self) -> None:
        """Raise ValueError if a hyperparameter is invalid, as `fit` would."""
        for name in "n_components", "n_centers", "n_stages", "patience":
            require_integer(name, getattr(self, name))
        for name in "max_iter", "min_stages":
            require_integer(name, getattr(self, name), 0)
        for name in "gamma_factor", "C", "alpha", "mu", "mu_factor", "tol":
            require_positive(name, getattr(self, name))
        if self.gamma != "scale":
            require_positive("gamma", self.gamma)
        if self.mu_factor < 1:
            raise ValueError(f"mu_factor must be at least 1, not {self.mu_factor!r}.")
        require_choice("init", self.init, _INITS)
        require_choice("solver", self.solver, _SOLVERS)

    def _prepare_validation(self, X: Any, y: Any) -> tuple[Any, Array] | None:
        """Return the rescaled samples of `X` whose class in `y` is known, and their class codes.

        Return None if there is no validation set.
        """
        if X is None and y is None:
            return None
        if X is None or y is None:
            raise ValueError("Give both X_val and y_val, or neither.")
        X, y = self._validate_input(X), column_or_1d(y)
        check_consistent_length(X, y)
        known = np.flatnonzero(np.isin(y, self.classes_))
        if not len(known):
            raise ValueError("y_val has none of the classes of y.")
        return self._rescale_input(X[known]), np.searchsorted(self.classes_, y[known])

    def _make_calibrator(
        self, X: Any, labels: Array, class_weights: Array, validation: tuple[Any, Array] | None
    ) -> Calibrator:
        """Return the deferred calibration on the rescaled `X`, which is a copy of the input.

        `labels` are the class codes, and `class_weights` has a weight for each class. Every fold
        stops early on `validation`, if it is given.
        """
        overrides = {"gamma": self.gamma_, "standardize": False, "random_state": 0}
        X_val, y_val = (validation[0], self.classes_[validation[1]]) if validation else (None, None)
        y, weights = self.classes_[labels], class_weights[labels]
        return Calibrator(self, X, y, weights, overrides, X_val=X_val, y_val=y_val)

    def _iter_iterates(
        self, problem: Problem, state: State, stopping: EarlyStopping | None
    ) -> Iterator[Iterate]:
        """Yield the initial `state`, and then every iterate of every stage of `problem`.

        `stopping` ends the iteration once `patience` stages have not lowered the validation error.
        """
        self.objective_curve_, self.mu_curve_ = np.empty(0), np.empty(0)
        yield Iterate(0, -1, float(self.mu), state)
        is_alternating = self.solver == "alternating"
        iter_states = problem.iter_alternating_states if is_alternating else problem.iter_states
        for stage in range(self.n_stages if self.max_iter else 0):
            if stopping and stage - stopping.best.stage > self.patience:
                return
            mu = float(self.mu * self.mu_factor**stage)
            iterates, objective, improving = iter_states(state, mu), np.inf, True
            while improving:
                if len(self.mu_curve_) == self.max_iter:
                    message = f"MAC stopped at max_iter={self.max_iter}; raise max_iter or tol."
                    warnings.warn(message, ConvergenceWarning, stacklevel=3)
                    return
                previous, (state, objective) = objective, next(iterates)
                improving = objective < (1 - self.tol) * previous
                self.objective_curve_ = np.append(self.objective_curve_, objective)
                self.mu_curve_ = np.append(self.mu_curve_, mu)
                yield Iterate(len(self.mu_curve_), stage, mu, state)

    def _set_attributes(self, iterate: Iterate, basis_means: Array) -> None:
        (weights, offset, _), hyperplanes, _ = iterate.state
        padding = (0, self.n_components - len(offset))
        self.weights_ = np.pad(weights, [(0, 0), padding])
        self.offset_ = np.pad(offset - basis_means @ weights, padding)
        self.svm_coef_ = np.pad(hyperplanes.coef, [(0, 0), padding])
        self.intercept_ = hyperplanes.intercept
        self.n_iter_, self.mu_ = iterate.iteration, iterate.mu

    def _compute_scores(self, X: Any) -> Array:
        latent, _ = self._compute_outputs(X)
        return Hyperplanes(self.svm_coef_, self.intercept_).compute_scores(latent)

    @property
    def _n_features_out(self) -> int:
        return len(self.offset_)
