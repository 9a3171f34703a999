"""MAC's initialization: latent points, the network fitted to them, and the hyperplanes."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import helmert
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from reproduce.classifiers.svm.linear import predict_labels
from reproduce.numerics.compiled import Array
from reproduce.reducers.class_points import optimize_layout
from reproduce.reducers.mac.steps import Hyperplanes, Problem, State

ATTRACTION = 0.3  # the weight of confusable classes' attraction, relative to the repulsion
SMOOTHING = (0.5, 1e-6)  # the repulsion is smooth at first, so that points can pass each other
INITIAL_C = 1.0  # the initial points have unit scale, at which a harder margin overfits
_MIN_COSINE_GAP = 1e-3


def initialize_state(
    problem: Problem,
    X: Any,
    labels: Array,
    n_components: int,
    init: str,
    rng: np.random.RandomState,
) -> State:
    """Return the initial state of `problem`, for the samples `X` and their encoded `labels`.

    The state has `n_components` dimensions, but at most n_classes - 1 if `init` is "auto". `rng`
    draws the random points.
    """
    one_hot = np.eye(labels.max() + 1)[labels]
    if init in ("auto", "classes"):
        latent = _compute_class_layout(problem, one_hot, n_components, rng)[labels]
        if init == "classes":
            extra = rng.standard_normal((len(labels), n_components - latent.shape[1]))
            latent = np.column_stack([latent, extra / np.sqrt(n_components)])
    else:
        latent = rng.standard_normal((len(labels), n_components))
        if init == "pca":
            scores = _compute_pca_scores(X, n_components, rng)
            latent[:, : scores.shape[1]] = scores
        latent = (latent - latent.mean(axis=0)) / np.sqrt(n_components)
    network = problem.regression.fit(latent)

    def count_errors(scores: Array) -> float:
        return problem.sample_weights @ (predict_labels(scores) != labels)

    # The SVM of a class that others surround degenerates (w = 0), and no later step recovers it.
    caps = _make_cap_hyperplanes(normalize(one_hot.T @ latent))
    if len(caps.coef) == 2:
        caps = Hyperplanes(caps.coef[1:], caps.intercept[1:])
    svms = replace(problem, C=min(problem.C, INITIAL_C)).solve_svm_step(network.outputs, caps)
    scores = svms.compute_scores(network.outputs)
    nondegenerate = (scores.max(axis=0) > 0).all()
    better = count_errors(scores) <= count_errors(caps.compute_scores(network.outputs))
    return State(network, svms if nondegenerate and better else caps, latent)


def _make_cap_hyperplanes(directions: Array) -> Hyperplanes:
    """Return a hyperplane for each unit vector in `directions`.

    It gives that vector a score of +1, and the nearest other vector a score of -1.
    """
    cosines = directions @ directions.T
    np.fill_diagonal(cosines, -1)
    # In one dimension classes share directions, and only the opposite one is separable.
    slopes = 2 / (1 - np.where(cosines > 1 - _MIN_COSINE_GAP, -1, cosines).max(axis=1))
    return Hyperplanes(directions * slopes[:, None], 1 - slopes)


def _compute_pca_scores(X: Any, n_components: int, rng: np.random.RandomState) -> Array:
    """Return up to `n_components` principal component scores of `X`, with a mean variance of 1."""
    n_components = min(n_components, min(X.shape) - sparse.issparse(X))
    if not n_components:
        return np.empty((X.shape[0], 0))
    with np.errstate(invalid="ignore"):  # PCA divides by the total variance, which may be 0
        scores = PCA(n_components, random_state=rng).fit_transform(X)
    return scores / (scores.std() or 1)


def _compute_class_layout(
    problem: Problem, one_hot: Array, n_components: int, rng: np.random.RandomState
) -> Array:
    """Return a point in at most `n_components` dimensions for each class of `one_hot`.

    From two dimensions, the points lie on the unit sphere, where each is linearly separable from
    the others. Classes that the regression of `problem` confuses are neighbors.
    """
    n_classes = one_hot.shape[1]
    if n_components >= n_classes - 1:
        return normalize(helmert(n_classes).T)
    # If a regression on one-hot targets confuses two classes, their residuals are anticorrelated.
    residuals = one_hot - problem.regression.fit(one_hot).outputs
    confusion = np.maximum(-residuals.T @ residuals, 0) + 1e-12
    np.fill_diagonal(confusion, 0)
    if n_components == 1:
        fiedler = np.linalg.eigh(np.diag(confusion.sum(axis=1)) - confusion)[1][:, 1]
        return np.linspace(-1, 1, n_classes)[fiedler.argsort().argsort(), None]
    return normalize(optimize_layout(compute_energy, confusion, SMOOTHING, n_components, rng))


def compute_energy(flat_points: Array, confusion: Array, smoothing: float) -> tuple[float, Array]:
    """Return the energy of the layout `flat_points` on the unit sphere, and its gradient.

    The energy is log Σ 1/(d² + `smoothing`) + ATTRACTION log Σ `confusion` d², summed over the
    pairs of points at distance d. It makes confusable classes neighbors, because an ambiguous
    sample is mapped between their points, where no third class should lie.
    """
    points = flat_points.reshape(len(confusion), -1)
    norms = np.linalg.norm(points, axis=1, keepdims=True)
    directions = points / norms
    squares = np.maximum(2 - 2 * directions @ directions.T, 1e-12)
    inverse = 1 / (squares + smoothing)
    np.fill_diagonal(inverse, 0)
    repulsion, attraction = inverse.sum(), np.sum(confusion * squares)
    gradient = 4 * (inverse**2 / repulsion - ATTRACTION * confusion / attraction) @ directions
    gradient -= directions * np.sum(gradient * directions, axis=1, keepdims=True)
    return np.log(repulsion) + ATTRACTION * np.log(attraction), (gradient / norms).ravel()
