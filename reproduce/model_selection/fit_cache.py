"""Memoizing the fits and outputs of each prefix of a pipeline, as `Pipeline(memory=)` does.

A PipelineSpec determines its fit completely, so the cache changes no result. Tasks that start with
the same steps, and the points of a grid, then share the fits of those steps.
"""

import copy
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from reproduce.io.dataset import Dataset, Matrix
from reproduce.model_selection.fitting import (
    FittedStep,
    densify_features,
    fit_estimators,
    transform_training_samples,
)
from reproduce.model_selection.rotation import rotate_test_samples, rotate_training_samples
from reproduce.model_selection.splitters import Split, assign_folds, find_samples
from reproduce.model_selection.task import FoldAssignment, PipelineSpec
from reproduce.numerics.compiled import Array
from reproduce.stats.design import encode_groups
from reproduce.stats.predictions import Predictions

# The preprocessed splits may take this many values, or this many times the data if that is more.
_MAX_CACHED_VALUES, _MAX_CACHED_COPIES = 10**7, 3.5
_OutputKey = tuple[PipelineSpec, Split | None]


class FitCache:
    """The fitted steps under one fold assignment, each under the spec that ends with it.

    In every method, a `split` stands for that split's test samples, and None stands for the
    samples that `spec` is fitted on.
    """

    def __init__(
        self, dataset: Dataset, assignment: FoldAssignment, folds: Array | None = None
    ) -> None:
        """Use `folds`, which has each training sample's fold, or else those of `assignment`."""
        self.dataset = dataset
        self.folds = assign_folds(dataset, assignment) if folds is None else folds
        self.stored: dict[str, FittedStep] = {}  # These are earlier tasks' fits, by record key.
        # An inner split's predictions and scores, which take less memory than the classifier.
        self.predictions: dict[_OutputKey, tuple[Predictions, Array | None]] = {}
        self._find_samples = cache(partial(find_samples, dataset, self.folds, assignment.seed))
        self._groups = encode_groups(dataset.groups, len(dataset.y_train))
        self._test_groups = encode_groups(dataset.test_groups, len(dataset.y_test))
        self._fits: dict[PipelineSpec, FittedStep] = {}
        self._outputs: dict[_OutputKey, Matrix] = {}
        self._rotated: dict[_OutputKey, Array] = {}
        # The sizes of the outputs that may be evicted, the least recently used first.
        self._sizes: dict[_OutputKey, int] = {}

    def keep_preprocessing(self) -> None:
        """Evict every fit that another reducer's task cannot use."""

        def is_shared(spec: PipelineSpec) -> bool:
            return len(spec.steps) == 1 and spec.steps[0].is_preprocessor

        self._fits = {spec: fit for spec, fit in self._fits.items() if is_shared(spec)}
        self._outputs = {key: X for key, X in self._outputs.items() if is_shared(key[0])}
        self._sizes = {key: size for key, size in self._sizes.items() if key in self._outputs}
        self.predictions, self.stored = {}, {}

    def get_indices(self, spec: PipelineSpec, split: Split | None = None) -> Array:
        """Return the samples' indices into the training set, or into the data's own test set."""
        samples = split or Split(spec.excluded_folds, max_samples=spec.max_samples)
        return self._find_samples(samples, is_test=split is not None)

    def _select_samples(
        self, train: Matrix, test: Matrix, spec: PipelineSpec, split: Split | None
    ) -> Matrix:
        return (test if split and split.test_fold is None else train)[self.get_indices(spec, split)]

    def get_labels(self, spec: PipelineSpec, split: Split | None = None) -> Array:
        return self._select_samples(self.dataset.y_train, self.dataset.y_test, spec, split)

    def get_groups(self, spec: PipelineSpec, split: Split | None = None) -> Array:
        return self._select_samples(self._groups, self._test_groups, spec, split)

    def get_inputs(self, spec: PipelineSpec, split: Split | None = None) -> Matrix:
        """Return the samples as the last step of `spec` receives them."""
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
        """Return the index of the original feature behind each input of the last step of `spec`."""
        previous = self.fit_step(spec[:-1]).estimator if len(spec.steps) > 1 else None
        return getattr(previous, "sources_", np.arange(self.get_inputs(spec).shape[1]))

    def transform(self, spec: PipelineSpec, split: Split | None = None) -> Matrix:
        """Return the samples after every step of `spec`."""
        if not spec.steps:
            X = self._select_samples(self.dataset.X_train, self.dataset.X_test, spec, split)
            return X.astype(float, copy=False)
        if (X := self._outputs.get(key := (spec, split))) is not None:
            if key in self._sizes:
                self._sizes[key] = self._sizes.pop(key)
            return X
        X = self._outputs[key] = self._apply_last_step(spec, split)
        # The preprocessed data of every split would fill the memory, and is cheap to compute again.
        data = self.dataset.X_train
        if X.shape[1] >= data.shape[1] and not spec.steps[-1].method.is_custom:
            self._sizes[key] = X.size
            limit = max(_MAX_CACHED_VALUES, _MAX_CACHED_COPIES * data.size)
            while sum(self._sizes.values()) > limit and (oldest := next(iter(self._sizes))) != key:
                del self._outputs[oldest], self._sizes[oldest]
        return X

    def _apply_last_step(self, spec: PipelineSpec, split: Split | None) -> Matrix:
        step, estimator = spec.steps[-1], self.fit_step(spec).estimator
        inputs = self.get_inputs(spec, split)
        if step.method.is_custom:  # it may write to its input, which other fits share
            X = estimator.transform(inputs.copy())
        elif split:
            X = estimator.transform(inputs)
        else:
            X = transform_training_samples(estimator, inputs)
        if (dim := step.params.get(step.method.dim_parameter)) is None:
            return X.to_numpy(float) if hasattr(X, "to_numpy") else X
        X = np.asarray(densify_features(X), float)
        if X.shape != (inputs.shape[0], dim):
            raise ValueError(f"{step.name} gave shape {X.shape}, not {(inputs.shape[0], dim)}.")
        return X

    def fit_step(self, spec: PipelineSpec) -> FittedStep:
        """Return the last step of `spec`, fitted as a transformer."""
        if spec in self._fits:
            return self._fits[spec]
        last = spec.steps[-1]
        if self.stored and spec.key in self.stored:
            fit = self.stored[spec.key]
        elif last.nested_dim:
            widest = self.fit_step(replace(spec, steps=(*spec.steps[:-1], last.widest)))
            reducer = copy.copy(widest.estimator)
            reducer.n_components = last.params["n_components"]
            reducer.components_ = reducer.components_[: reducer.n_components]
            fit = widest._replace(estimators=[reducer])
        else:
            fit = self._fit_last_step(spec, spec.transformer_seed, all_orderings=True)
        self._fits[spec] = fit
        return fit

    def fit_classifier(self, spec: PipelineSpec, all_orderings: bool = False) -> FittedStep:
        """Return the last step of `spec`, fitted as a classifier. That fit is not cached."""
        return self._fit_last_step(spec, spec.classifier_seed, all_orderings)

    def _fit_last_step(self, spec: PipelineSpec, seed: int, all_orderings: bool) -> FittedStep:
        step, X, y = spec.steps[-1], self.get_inputs(spec), self.get_labels(spec)
        options: dict[str, Any] = {"all_orderings": all_orderings, "max_iter": spec.max_iter}
        if step.method.takes_feature_groups:
            options["feature_groups"] = self.get_input_columns(spec)
        if step.stops_early and spec.stopping_fold is not None:
            split = Split(spec.excluded_folds, spec.stopping_fold, True, spec.max_samples)
            options |= {
                "X_val": self.get_inputs(spec, split),
                "y_val": self.get_labels(spec, split),
            }
        return fit_estimators(step, X, y, seed, spec.metric, **options)
