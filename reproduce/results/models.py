"""Finding one of a run's stored models, and restoring it as a pipeline."""

import warnings
from collections.abc import Sequence

import numpy as np
from msgspec import structs
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from reproduce.classifiers.probabilities import discard_training_set
from reproduce.errors import ReproduceError
from reproduce.formatting import join_with_and
from reproduce.io.dataset import Matrix, hash_rows, make_feature_names
from reproduce.io.schema import Schema
from reproduce.methods.registry import METHODS, PREPARE, SVM
from reproduce.model_selection.fitting import densify_features, transform_training_samples
from reproduce.numerics.calibration import Calibration
from reproduce.options import normalize_method_name
from reproduce.results.loading import CVResult, load_results
from reproduce.results.selection import find_candidates, select_model
from reproduce.storage.arrays import restore_estimator
from reproduce.storage.records import RunQuery
from reproduce.storage.store import DamagedFileError, Store


def find_model(
    store: Store,
    query: RunQuery,
    reducer: str | None = None,
    dim: int | None = None,
    classifier: str | None = None,
    *,
    max_features: int | None = None,
    needs_classifier: bool = True,
) -> CVResult:
    """Return the result that model selection picks among those that match the arguments."""
    reducer, classifier = (name and normalize_method_name(name) for name in (reducer, classifier))
    results = _load_latest_table(store, query)
    run = results[0].run
    results = [result for result in results if needs_classifier or result.is_reduced]
    matches = [
        result
        for result in results
        if reducer in (None, result.reducer)
        and dim in (None, result.dim)
        and classifier in (None, result.classifier)
        and max_features in (None, result.max_features)
    ]
    if not matches:
        stored = ", ".join(
            f"{name} {d}" for name, d in sorted({(r.reducer, r.dim) for r in results})
        )
        if max_features and (sizes := sorted({r.max_features or 0 for r in results} - {0})):
            stored = f"signatures of {join_with_and(sizes)} features"
        requested = {"reducers": reducer, "dims": dim, "classifiers": classifier}
        requested["features"] = max_features
        options = " ".join(f"--{name} {value}" for name, value in requested.items() if value)
        raise ReproduceError(
            f"run {run.short_id} of {run.dataset} has no such model (it has: {stored or 'none'}). "
            f"Add it with `reproduce run` and {options}."
        )
    keys = "model_keys" if needs_classifier else "transformer_keys"
    if not (usable := [result for result in matches if getattr(result.repeats[0], keys)]):
        raise ReproduceError(_explain_missing_model(matches[0]))
    if not needs_classifier:  # each classifier may have tuned its own reducer
        preferred = run.experiment.tuning_classifier or SVM
        usable = [result for result in usable if result.classifier == preferred] or usable
    if len(usable) > 1 and (candidates := find_candidates(usable)):
        return select_model(candidates).best
    if len(usable) == 1 or not needs_classifier:
        return usable[0]
    raise ReproduceError(
        f"the {run.protocol} protocol recommends no model. Name a reducer, dim and classifier."
    )


def _load_latest_table(store: Store, query: RunQuery) -> list[CVResult]:
    """Return the finished results of the latest run that matches `query` and has any."""
    for run in store.select_dataset_runs(query):
        results = [r for r in load_results(store, run) if r.is_done and not r.study]
        if results:
            return sorted(results, key=lambda result: result.key)  # ties are broken in this order
    raise ReproduceError("no configuration of that run is finished. Repeat its `reproduce run`.")


def _explain_missing_model(result: CVResult) -> str:
    if result.classifier in METHODS and not METHODS[result.classifier].is_storable:
        return (
            f"{result.classifier} is only a baseline, and its fitted models are not "
            "stored. Choose another classifier, or fit it yourself in Python."
        )
    if custom := [name for name in result.step_names if name not in METHODS]:
        return (
            f"{custom[0]} is a custom estimator, whose fitted models are not stored. Choose a "
            "built-in one, or fit it yourself in Python."
        )
    return f"this run stored no classifiers. Repeat `{result.full_command}`."


def load_pipeline(result: CVResult, keys: Sequence[str]) -> Pipeline:
    """Return the pipeline of the records `keys`: a repeat's `transformer_keys` or `model_keys`.

    A step that was stored without its fitted state is refitted on the training data of `result`.
    """
    steps, X, records = [], None, result.store.load_steps(keys)
    for record in records:
        name = str(record.method)
        if name in METHODS and METHODS[name].needs_dense:
            steps.append((f"dense for {name}", FunctionTransformer(densify_features)))
        if record.refit and X is None:
            data = result.store.arrays(str(result.repeats[0].training_data_key))
            X, y = (
                transform_features(Pipeline(steps), data["origin"] + data["offsets"]),
                data["labels"],
            )
        try:
            estimator = restore_estimator(record)
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedFileError(result.store.get_record_path(record.key)) from error
        if X is not None:  # once a step is refitted, the later ones must be too
            with warnings.catch_warnings(action="ignore"):  # the run has reported them
                estimator.fit(X, y)
            discard_training_set(estimator)  # the run has stored its own calibration
            X = X if record is records[-1] else transform_training_samples(estimator, X)
        steps.append((name, estimator))
    return Pipeline(steps)


def transform_features(pipeline: Pipeline, X: Matrix) -> Matrix:
    """Return X transformed by `pipeline`. Unlike in `Pipeline.transform`, it may be empty."""
    for _, transformer in pipeline.steps:
        X = transformer.transform(X)
    return X


def get_input_schema(result: CVResult) -> Schema:
    """Return the input columns of the model of `result`. Built-in data has x1, x2 and so on."""
    run = result.run
    schema = run.schema or Schema.from_features(make_feature_names(run.n_features))
    features = schema.features
    selected = frozenset(features[index].name for index in result.arrays.selected_features)
    # Normalization sums over all features.
    return structs.replace(schema, needed=selected) if selected and not run.normalize else schema


def get_calibration(result: CVResult) -> Calibration | None:
    """Return the calibration of the model of `result`, or None if it was not calibrated."""
    arrays = result.arrays
    if not arrays.calibration_slope.size:
        return None
    weights = arrays.decision_weights if arrays.decision_weights.size else None
    return Calibration(0, float(arrays.calibration_slope), arrays.calibration_biases, weights)


def validate_missing_values(result: CVResult, schema: Schema, X: Matrix) -> None:
    """Raise ReproduceError if X has missing values and the model has no step that imputes them."""
    if PREPARE in result.revisions or not isinstance(X, np.ndarray):
        return
    if (counts := np.isnan(X).sum(axis=0)).any():
        raise ReproduceError(
            f"this model cannot impute missing values, and {counts.sum():,} are missing, "
            f"most of them in {schema.features[counts.argmax()].name!r}."
        )


def count_training_samples(result: CVResult, X: Matrix) -> int:
    """Return how many samples of X the model of `result` was fitted on, or 0 if not recorded."""
    key = result.repeats[0].training_data_key
    return int(np.isin(hash_rows(X), result.store.arrays(key)["row_hashes"]).sum()) if key else 0
