"""Computing an analysis: a pure function of the data and the selection, on one BLAS thread."""

import warnings
from typing import Any

import msgspec
import numpy as np
from scipy import sparse
from scipy.stats import false_discovery_control
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from reproduce.experiment.methods.registry import METHODS
from reproduce.experiment.results import CVResult
from reproduce.experiment.selection import ModelSelection
from reproduce.io.dataset import Dataset, Matrix
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.splitters import Split, split_outer
from reproduce.model_selection.task import CVSpec, FoldAssignment, Params, Step, Task
from reproduce.numerics.compiled import Array
from reproduce.preprocessing.preprocessor import NUMBER, Preprocessor
from reproduce.stats.estimates import BALANCED
from reproduce.stats.permutation import select_test_unit
from reproduce.stats.predictions import pool_losses
from reproduce.stats.univariate import compute_associations, compute_univariate_errors
from reproduce.tabular.analysis.confounders import find_confounders
from reproduce.tabular.analysis.importance import compute_fold_importances, scale_importances
from reproduce.tabular.analysis.permutation_test import run_permutation_test
from reproduce.tabular.analysis.results import Analysis


def compute_analysis(
    dataset: Dataset,
    selection: ModelSelection,
    reference: CVResult | None,
    n_permutations: int | None,
) -> Analysis:
    """Analyze the first repeat of `selection`. Any `reference` completes the importances."""
    run = selection.best.run
    task = _restore_task(selection.best, selection.best.repeats[0].params)
    fit_cache = FitCache(dataset, task.assignment)
    error = pool_losses(selection.predictions, run.metric).mean
    estimate = selection.best.estimate._replace(value=error)
    categorical = [i for i, name in enumerate(dataset.features) if name in dataset.categories]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        X = _normalize_samples(dataset.X_train, categorical, run.normalize)
        associations = compute_associations(X, dataset.y_train, dataset.groups, categorical)
        return Analysis(
            importances=_compute_importances(fit_cache, task, selection, reference),
            **associations._asdict(),
            q_values=false_discovery_control(associations.p_values),
            univariate_errors=_compute_feature_errors(fit_cache, task, categorical, run.normalize),
            univariate_unit=select_test_unit(dataset.y_train, dataset.groups),
            permutation_test=run_permutation_test(
                fit_cache, task, selection.predictions[0], n_permutations
            ),
            confounders=find_confounders(dataset, run, task.assignment, estimate),
        )


def _restore_task(result: CVResult, params: Params) -> Task:
    """Rebuild a result's first task from its record, with its grid fixed at `params`.

    The command's plan may lack it, as an earlier command may have added that result to the run.
    """
    stored: Any = result.store.load_record(result.repeats[0].score).description

    def restore_step(step: dict[str, Any]) -> Step:
        name, grid = step["method"], {k: tuple(values) for k, values in step["candidates"]}
        fields = {"params": step["settings"], "param_grid": grid, "nested_dim": step.get("nested")}
        return Step(name=name, method=METHODS[name], **fields).with_params(params)

    return Task(
        assignment=FoldAssignment(**stored["dealing"]),
        cv=msgspec.convert(stored["split"], CVSpec),
        test_scheme=stored["testing"],
        metric=stored["metric"],
        transformers=tuple(map(restore_step, stored["chain"])),
        dim=result.dim if result.is_reduced else None,
        classifier=stored["classifier"] and restore_step(stored["classifier"]),
        tuning_classifier=None,
    )


def _compute_importances(
    fit_cache: FitCache, task: Task, selection: ModelSelection, reference: CVResult | None
) -> Array:
    splits = split_outer(task, fit_cache.folds)

    def measure_fold(result: CVResult, params: Params, split: Split) -> Array:
        task = _restore_task(result, params)
        spec = task.make_spec({}, task.classifier, excluded_folds=split.excluded_folds)
        return compute_fold_importances(fit_cache, spec, split)

    selected = [
        measure_fold(result, result.repeats[0].fold_params[fold], splits[fold])
        for fold, result in enumerate(selection.fold_best[: len(splits)])
    ]
    if reference is None:  # the folds may select different models, and each counts the same
        return scale_importances(normalize(selected).mean(axis=0))
    # The lower quartile omits what only some signatures picked up by chance. The reference is not
    # tuned, as a stronger penalty would stop it from telling correlated features apart.
    unrestricted = normalize([measure_fold(reference, {}, split) for split in splits]).mean(axis=0)
    stable = np.quantile(selected, 0.25, axis=0)
    return scale_importances(scale_importances(unrestricted) + scale_importances(stable))


def _normalize_samples(X: Matrix, categorical: list[int], method: str | None) -> Matrix:
    """Apply `--normalize` and nothing else. Categories and missing values stay as they are."""
    if method is None:
        return X
    preprocessor = Preprocessor(categorical, standardise=False, normalize=method)
    outputs = preprocessor.fit_transform(X)
    if sparse.issparse(X):
        return outputs
    is_number, normalized = preprocessor.category_codes_ == NUMBER, X.astype(float)
    normalized[:, preprocessor.sources_[is_number]] = outputs[:, is_number]
    return np.where(np.isnan(X), np.nan, normalized)


def _compute_feature_errors(
    fit_cache: FitCache, task: Task, categorical: list[int], method: str | None
) -> Array:
    """Return each feature's own error on the samples that tested the model."""
    dataset = fit_cache.dataset
    if sparse.issparse(dataset.X_train):
        return np.full(len(dataset.features), np.nan)
    X, labels, splits = dataset.X_train, dataset.y_train, []
    if task.test_scheme == "given":
        X, labels = np.vstack([X, dataset.X_test]), np.append(labels, dataset.y_test)
    for split in split_outer(task, fit_cache.folds):
        spec = task.make_spec({}, None, excluded_folds=split.excluded_folds)
        offset = len(dataset.y_train) if split.test_fold is None else 0
        splits.append((fit_cache.get_indices(spec), offset + fit_cache.get_indices(spec, split)))
    X, is_balanced = _normalize_samples(X, categorical, method), task.metric == BALANCED
    return compute_univariate_errors(X, labels, splits, categorical, is_balanced=is_balanced)
