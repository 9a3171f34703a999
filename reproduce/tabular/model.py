"""A stored model as the pipeline of `reproduce.load`, and the warnings that go with it."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.pipeline import Pipeline

from reproduce.errors import ReproduceWarning
from reproduce.io.schema import LabelType
from reproduce.methods.registry import PREPARE
from reproduce.preprocessing.encoder import ColumnEncoder
from reproduce.results.loading import CVResult, filter_study, load_results
from reproduce.results.models import (
    find_model,
    get_calibration,
    get_input_schema,
    load_pipeline,
)
from reproduce.storage.input_files import iter_changed_files
from reproduce.storage.records import FAILED, PENDING, RunQuery
from reproduce.storage.store import Store
from reproduce.tabular.new_samples import load_outlier_model
from reproduce.tabular.pipeline import CalibratedPipeline, StoredClassifier, StoredTransformer
from reproduce.tabular.summary import summarize_results
from reproduce.tabular.summary_warnings import make_no_signal_warning


def load(
    dataset: str,
    reducer: str | None = None,
    dim: int | None = None,
    classifier: str | None = None,
    results_dir: str | Path | None = None,
    *,
    features: int | None = None,
    run: str | None = None,
) -> Pipeline:
    """Load a fitted model of a stored run, which takes a data frame of the raw columns.

    Parameters
    ----------
    dataset : str
        The data's name in `reproduce runs`.
    reducer, dim, classifier : default=None
        The model to load. Model selection on the run's inner splits chooses any that is None.
    results_dir : str or Path, default=None
        By default REPRODUCE_RESULTS_DIR, or else "results".
    features : int, default=None
        The size of one of the run's feature signatures, to load that model.
    run : str, default=None
        A run's id. By default, the data's latest run.

    Returns
    -------
    Pipeline
        `predict` gives classes, `predict_proba` their probabilities, and
        `pipeline[:-1].transform` the reduced samples.
    """
    query = RunQuery(dataset=dataset, id_prefixes=(run,) if run else ())
    result = find_model(Store(results_dir), query, reducer, dim, classifier, max_features=features)
    for message in iter_model_warnings(result):
        warnings.warn(message, ReproduceWarning, stacklevel=2)
    schema, names = get_input_schema(result), result.class_names
    is_numbered = not result.run.schema and all(map(str.isdecimal, names))
    classes = convert_labels(names, "integer" if is_numbered else schema.label_type)
    *transformers, (last_name, last) = load_pipeline(result, result.repeats[0].model_keys).steps
    # A signature's model takes rows without the other features, which the PCA model would need.
    preprocessor_arguments = schema, None if schema.needed else load_outlier_model(result)
    return CalibratedPipeline(
        [
            ("columns", ColumnEncoder(schema)),
            *(
                (k, StoredTransformer(step, *(preprocessor_arguments if k == PREPARE else ())))
                for k, step in transformers
            ),
            (last_name, StoredClassifier(last, classes, get_calibration(result))),
        ]
    )


def convert_labels(classes: Sequence[str], label_type: LabelType) -> np.ndarray:
    """Return the names `classes` converted to `label_type`, so that they equal a frame's labels."""
    if label_type == "boolean":
        return np.array([name.lower() == "true" for name in classes])
    if label_type == "integer":
        return np.array(list(map(int, classes)))
    if label_type == "float":
        return np.array([float(name.replace("−", "-")) for name in classes])
    return np.array(classes, dtype=object)


def iter_model_warnings(model: CVResult) -> Iterator[str]:
    """Yield a message for each reason to distrust the run that `model` belongs to."""
    results = filter_study(load_results(model.store, model.run), None)
    if (summary := summarize_results(results)) and not summary.has_signal:
        yield make_no_signal_warning(summary).message
    if not model.run.finished or any(result.status in (FAILED, PENDING) for result in results):
        command = results[0].full_command
        yield f"The run did not finish, so its best model may be missing. Repeat `{command}`."
    for path in iter_changed_files(model.store, model.run):
        yield f"{path} has changed since this model was trained on it."
