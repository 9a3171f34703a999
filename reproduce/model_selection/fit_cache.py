"""Fitting and applying each prefix of a pipeline once, as `Pipeline(memory=)` does on disk."""

import copy
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from reproduce.io.dataset import Dataset, Matrix
from reproduce.model_selection.fitting import (
    densify_features,
    fit_estimators,
    transform_training_samples,
)
from reproduce.model_selection.method import Estimator
from reproduce.model_selection.rotation import rotate_test_samples, rotate_training_samples
from reproduce.model_selection.splitters import (
    MAX_VALIDATION_SIZE,
    Split,
    assign_folds,
    find_training_indices,
)
from reproduce.model_selection.task import FoldAssignment, PipelineSpec, derive_seed
from reproduce.numerics.compiled import Array
from reproduce.numerics.sampling import draw_stratified_subsample
from reproduce.stats.design import encode_groups
from reproduce.stats.predictions import Predictions

# The preprocessed splits to keep: so many values, or so many times the data if that is more.
_MAX_CACHED_VALUES, _MAX_CACHED_COPIES = 10**7, 3.5


class TracedModel(NamedTuple):
    model: Estimator
    seconds: float  # since its fit began


class FitCache:
    """The fitted steps under one fold assignment, by the spec that ends with each.

    A `split` argument stands for that split's test samples, and None for the training samples.
    """

    def __init__(self, dataset: Dataset, assignment: FoldAssignment) -> None:
        self.dataset, self.folds = dataset, assign_folds(dataset, assignment)
        self.estimators: dict[PipelineSpec, Estimator] = {}
        self.metrics: dict[PipelineSpec, dict[str, object]] = {}
        self.iterates: dict[
            PipelineSpec, list[TracedModel]
        ] = {}  # of a traced step, from iteration 0
        self.validation: dict[tuple[PipelineSpec, Split], tuple[Predictions, Array | None]] = {}
        self.stored: dict[str, tuple[Estimator, dict[str, object]]] = {}  # with metrics, by key
        self._indices: dict[tuple[object, ...], Array] = {}
        self._rotated: dict[tuple[PipelineSpec, Split | None], Array] = {}
        self._groups = encode_groups(dataset.groups, len(dataset.y_train))
        self._test_groups = encode_groups(dataset.test_groups, len(dataset.y_test))
        self._outputs: dict[tuple[PipelineSpec, Split | None], Matrix] = {}
        # The sizes of the outputs that may be released, from the least recently used.
        self._sizes: dict[tuple[PipelineSpec, Split | None], int] = {}

    def keep_preprocessing(self) -> None:
        """Release every fit that another reducer's task cannot use."""

        def is_shared(spec: PipelineSpec) -> bool:
            step, *later = spec.steps
            return not (later or step.method.is_custom or step.method.dim_parameter in step.params)

        self.estimators = {k: v for k, v in self.estimators.items() if is_shared(k)}
        self.metrics = {k: self.metrics[k] for k in self.estimators}
        self._outputs = {k: v for k, v in self._outputs.items() if is_shared(k[0])}
        self._sizes = {k: size for k, size in self._sizes.items() if k in self._outputs}
        self.iterates, self.validation, self.stored = {}, {}, {}

    def rotate_spec(self, spec: PipelineSpec) -> PipelineSpec:
        """Return a spec that predicts the same, and faster if it can be rotated.

        Its fitted steps then apply only to the samples that this cache gives them.
        """
        X = self.dataset.X_train
        if len(spec.steps) < 2 or not isinstance(X, np.ndarray) or X.shape[1] < 2 * len(X):
            return spec
        first, second = spec.steps[:2]
        is_invariant = second.method.is_rotation_invariant and not second.params.get("standardize")
        is_reduced = first.method.is_custom or first.method.dim_parameter in first.params
        return replace(spec, is_rotated=is_invariant and not is_reduced)

    def get_indices(self, spec: PipelineSpec, split: Split | None = None) -> Array:
        """Return the samples' indices into the training set, or into the data's own test set."""
        key = (split,) if split else (spec.excluded_folds, spec.max_samples)
        if key not in self._indices:
            self._indices[key] = self._find_indices(spec, split)
        return self._indices[key]

    def _find_indices(self, spec: PipelineSpec, split: Split | None) -> Array:
        if split is None:
            indices, limit = (
                find_training_indices(self.folds, spec.excluded_folds),
                spec.max_samples,
            )
        elif split.test_fold is None:
            return np.arange(len(self.dataset.y_test))
        else:
            indices = np.flatnonzero(self.folds == split.test_fold)
            limit = MAX_VALIDATION_SIZE if split.is_inner else None
        labels, seed = self.dataset.y_train[indices], spec.assignment.seed
        return indices[draw_stratified_subsample(labels, limit or len(indices), seed)]

    def _select_samples(
        self, train: Matrix, test: Matrix, spec: PipelineSpec, split: Split | None
    ) -> Matrix:
        return (test if split and split.test_fold is None else train)[self.get_indices(spec, split)]

    def get_labels(self, spec: PipelineSpec, split: Split | None = None) -> Array:
        return self._select_samples(self.dataset.y_train, self.dataset.y_test, spec, split)

    def get_groups(self, spec: PipelineSpec, split: Split) -> Array:
        return self._select_samples(self._groups, self._test_groups, spec, split)

    def get_inputs(self, spec: PipelineSpec, split: Split | None = None) -> Matrix:
        """Return the samples as the last step takes them."""
        if spec.is_rotated and len(spec.steps) == 2:
            return self._rotate_samples(spec[:1], split)
        X = self.transform(spec[:-1], split)
        return densify_features(X) if spec.steps[-1].method.needs_dense else X

    def _rotate_samples(self, spec: PipelineSpec, split: Split | None) -> Array:
        if (spec, split) not in self._rotated:
            X = self.transform(spec, split)
            self._rotated[spec, split] = (
                rotate_test_samples(X, self.transform(spec), self._rotate_samples(spec, None))
                if split
                else rotate_training_samples(X)
            )
        return self._rotated[spec, split]

    def get_input_columns(self, spec: PipelineSpec) -> Array:
        """Return the data's column that each input of the last step comes from, if it is known."""
        previous = self.fit_step(spec[:-1]) if len(spec.steps) > 1 else None
        return getattr(previous, "sources_", np.arange(self.get_inputs(spec).shape[1]))

    def transform(self, spec: PipelineSpec, split: Split | None = None) -> Matrix:
        if not spec.steps:
            X = self._select_samples(self.dataset.X_train, self.dataset.X_test, spec, split)
            return X.astype(float, copy=False)
        if (X := self._outputs.get(key := (spec, split))) is not None:
            if key in self._sizes:
                self._sizes[key] = self._sizes.pop(key)
            return X
        X = self._outputs[key] = self._apply_last_step(spec, split)
        # The preprocessed data of every split would fill the memory, and is cheap to redo.
        data = self.dataset.X_train
        if X.shape[1] >= data.shape[1] and not spec.steps[-1].method.is_custom:
            self._sizes[key], limit = (
                X.size,
                max(_MAX_CACHED_VALUES, _MAX_CACHED_COPIES * data.size),
            )
            while sum(self._sizes.values()) > limit and (oldest := next(iter(self._sizes))) != key:
                del self._outputs[oldest], self._sizes[oldest]
        return X

    def _apply_last_step(self, spec: PipelineSpec, split: Split | None) -> Matrix:
        step, estimator, inputs = spec.steps[-1], self.fit_step(spec), self.get_inputs(spec, split)
        if step.method.is_custom:  # it may write to its input, which other fits share
            X = estimator.transform(inputs.copy())
        else:
            X = (
                estimator.transform(inputs)
                if split
                else transform_training_samples(estimator, inputs)
            )
        if (dim := step.params.get(step.method.dim_parameter)) is None:
            return X.to_numpy(float) if hasattr(X, "to_numpy") else X
        X = np.asarray(densify_features(X), float)
        if X.shape != (inputs.shape[0], dim):
            raise ValueError(f"{step.name} gave shape {X.shape}, not {(inputs.shape[0], dim)}.")
        return X

    def fit_step(self, spec: PipelineSpec) -> Estimator:
        """Return the last step, fitted. Its seed is the same for every point of a grid."""
        if spec in self.estimators:
            return self.estimators[spec]
        assignment, excluded, last = spec.assignment, spec.excluded_folds, spec.steps[-1]
        if self.stored and spec.key in self.stored:
            self.estimators[spec], self.metrics[spec] = self.stored[spec.key]
        elif last.nested_dim:
            widest = replace(spec, steps=(*spec.steps[:-1], last.widest))
            reducer = self.estimators[spec] = copy.copy(self.fit_step(widest))
            reducer.n_components = last.params["n_components"]
            reducer.components_ = reducer.components_[: reducer.n_components]
            self.metrics[spec] = self.metrics[widest]
        else:
            folds = excluded[0] if len(excluded) == 1 else excluded or None
            names, dim = (
                [step.name for step in spec.steps],
                last.params.get(last.method.dim_parameter),
            )
            seed = derive_seed(assignment.seed, assignment.repeat, folds, names, dim)
            self.estimators[spec] = self._fit_last_step(spec, seed, all_orderings=True)[0]
        return self.estimators[spec]

    def fit_classifier(self, spec: PipelineSpec, all_orderings: bool) -> list[Estimator]:
        """Fit the last step, uncached. Its seed is the same behind every reducer."""
        assignment, name = spec.assignment, spec.steps[-1].name
        seed = derive_seed(assignment.seed, assignment.repeat, spec.excluded_folds, name)
        return self._fit_last_step(spec, seed, all_orderings)

    def _fit_last_step(self, spec: PipelineSpec, seed: int, all_orderings: bool) -> list[Estimator]:
        step, X, y = spec.steps[-1], self.get_inputs(spec), self.get_labels(spec)
        enabled = {name for name in step.method.protocol_params if step.params.get(name)}
        fit_params, iterates = dict[str, Any](), list[TracedModel]()
        if step.method.takes_feature_groups:
            fit_params["feature_groups"] = self.get_input_columns(spec)
        if "stop_on_validation" in enabled and spec.stopping_fold is not None:
            split = Split(spec.excluded_folds, spec.stopping_fold, True, spec.max_samples)
            fit_params |= {
                "X_val": self.get_inputs(spec, split),
                "y_val": self.get_labels(spec, split),
            }
        if is_cut_short := "stop_on_validation" in enabled and spec.max_iter is not None:
            step = replace(step, params={**step.params, "max_iter": spec.max_iter})
        X = X.copy() if step.method.is_custom else X
        if "trace" in enabled:
            start = time.perf_counter()
            fit_params["monitor"] = lambda _, model: iterates.append(
                TracedModel(copy.copy(model), time.perf_counter() - start)
            )
        estimators, metrics = fit_estimators(
            step, X, y, seed, spec.metric, all_orderings=all_orderings, **fit_params
        )
        self.metrics[spec] = {
            k: v for k, v in metrics.items() if k != "converged" or not is_cut_short
        }
        if iterates:
            self.iterates[spec] = iterates[: estimators[0].n_iter_ + 1]
        return estimators
