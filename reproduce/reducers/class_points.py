"""A layout with one point per class, and the embedding of samples by class probability."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import helmert
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist

from reproduce.numerics.compiled import Array

_N_INIT = 4
_SMOOTHING = (1.0, 1e-6)  # the repulsion is smooth at first, so that points can pass each other


def compute_class_points(confusion: Array, n_components: int, rng: np.random.RandomState) -> Array:
    """Return a point in `n_components` dimensions for each class, evenly spaced and >= 1 apart.

    Classes with a large entry in the `confusion` matrix are neighbors. `rng` seeds the layout.
    """
    n_classes = len(confusion)
    attraction = confusion + confusion.T + 1e-12
    np.fill_diagonal(attraction, 0)
    # Half of the attraction is uniform over the pairs, which keeps the layout compact.
    attraction = attraction / attraction.sum() + 1 / n_classes**2
    laplacian = np.diag(attraction.sum(axis=1)) - attraction
    if n_components >= n_classes - 1:
        points = np.pad(helmert(n_classes).T, [(0, 0), (0, n_components - n_classes + 1)])
    elif n_components == 1:
        points = np.linalg.eigh(laplacian)[1][:, 1:2].argsort(axis=0).argsort(axis=0)
    else:
        points = optimize_layout(compute_energy, laplacian, _SMOOTHING, n_components, rng)
    return (points - points.mean(axis=0)) / pdist(points).min()


def optimize_layout(
    energy: Callable[[Array, Array, float], tuple[float, Array]],
    affinity: Array,
    schedule: tuple[float, ...],
    n_components: int,
    rng: np.random.RandomState,
) -> Array:
    """Return the points in `n_components` dimensions that minimize `energy`.

    `energy(points, affinity, smoothing)` is minimized for each smoothing in `schedule` in turn,
    from several initializations that are drawn with `rng`.
    """
    inits = rng.standard_normal((_N_INIT, len(affinity) * n_components))
    for smoothing in schedule:
        layouts = [
            minimize(energy, init, (affinity, smoothing), "L-BFGS-B", jac=True) for init in inits
        ]
        inits = np.array([layout.x for layout in layouts])
    return min(layouts, key=lambda layout: layout.fun).x.reshape(len(affinity), -1)


def compute_energy(flat_points: Array, laplacian: Array, smoothing: float) -> tuple[float, Array]:
    """Return the energy of the layout `flat_points`, and its gradient.

    The energy is log Σ (d² + `smoothing`)⁻³ / 3 + Σ attraction d² / 2, summed over the pairs of
    points at distance d. `laplacian` is the graph Laplacian of the attractions.
    """
    points = flat_points.reshape(len(laplacian), -1)
    inverse = 1 / (cdist(points, points, "sqeuclidean") + smoothing)
    np.fill_diagonal(inverse, 0)
    cubes = inverse * inverse * inverse
    repulsion, quartics, attraction_term = cubes.sum(), cubes * inverse, laplacian @ points
    repulsion_term = (quartics.sum(axis=1, keepdims=True) * points - quartics @ points) / repulsion
    gradient = 2 * attraction_term - 4 * repulsion_term
    return np.log(repulsion) / 3 + np.vdot(points, attraction_term), gradient.ravel()


def embed_samples(probabilities: Array, points: Array) -> Array:
    """Return each sample's position among the class `points`, given its `probabilities`.

    A sample starts at its predicted class's point, and is offset towards each other class by that
    class's probability. Every offset is scaled to the distance of the nearest other class. On a
    simplex, this equals the probability-weighted mean of the points. In other layouts, that mean
    could put a sample that is between two distant classes on top of a third.
    """
    predicted = probabilities.argmax(axis=1)
    positions = points[predicted]
    for label in np.unique(predicted):
        mask, directions = predicted == label, points - points[label]
        distances = np.linalg.norm(directions, axis=1, keepdims=True)
        distances[label] = np.inf
        offsets = probabilities[mask] @ (directions * distances.min() / distances)
        overshoot = (offsets @ (2 * directions / distances**2).T).max(axis=1, keepdims=True)
        positions[mask] += offsets / np.maximum(overshoot, 1)  # stay in the class's Voronoi cell
    return positions
