"""How the latent space and the test error of a traced reducer change with each iteration."""

import numpy as np
from scipy.spatial.distance import pdist

from reproduce.classifiers.svm.linear import predict_labels
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.splitters import Split
from reproduce.model_selection.task import PipelineSpec
from reproduce.numerics.compiled import Array
from reproduce.reducers.mac.steps import Hyperplanes


def trace_iterations(
    cache: FitCache, spec: PipelineSpec, split: Split, n_samples: int
) -> tuple[list[dict[str, object]], Array]:
    """Return the measures of each iteration of the reducer `spec`, and a snapshot of each.

    A snapshot has the first `n_samples` training samples in the first two latent dimensions.
    """
    X, y = cache.get_inputs(spec), cache.get_labels(spec)
    X_test, y_test = cache.get_inputs(spec, split), cache.get_labels(spec, split)
    trace, snapshots = [], []
    for iteration, (model, seconds) in enumerate(cache.fit_step(spec).iterates):
        latent, test_latent = model.transform(X), model.transform(X_test)
        train, test = _measure_geometry(latent, y), _measure_geometry(test_latent, y_test)
        objective = float(model.objective_curve_[-1]) if iteration else None
        # `predict` would evaluate the basis functions a second time.
        scores = Hyperplanes(model.svm_coef_, model.intercept_).compute_scores(test_latent)
        test["error"] = 100 * float(np.mean(model.classes_[predict_labels(scores)] != y_test))
        trace.append(
            {
                "iteration": iteration,
                "train": train | {"seconds": seconds, "objective": objective},
                "test": test,
            }
        )
        snapshots.append(latent[:n_samples, :2].astype(np.float32))
    return trace, np.array(snapshots)


def _measure_geometry(latent: Array, labels: Array) -> dict[str, float]:
    """Return the within-to-between scatter ratio, and the centroid distances' relative spread."""
    classes, codes = np.unique(labels, return_inverse=True)
    centroids = np.array([latent[codes == k].mean(axis=0) for k in range(len(classes))])
    within = ((latent - centroids[codes]) ** 2).sum()
    between = ((centroids[codes] - latent.mean(axis=0)) ** 2).sum()
    edges = pdist(centroids)
    return {"scatter": float(within / between), "irregularity": float(edges.std() / edges.mean())}
