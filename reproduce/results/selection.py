"""Applying model selection to a run's stored results, overall and in each outer fold.

Only validation samples select a model. The test samples then score that selection.
"""

from typing import NamedTuple

import numpy as np

from reproduce.model_selection.selection import find_within_one_standard_error, select_least_complex
from reproduce.results.loading import CVResult
from reproduce.stats.losses import Losses
from reproduce.stats.predictions import Predictions
from reproduce.storage.arrays import TaskArrays


class ModelSelection(NamedTuple):
    best: CVResult  # selected by all inner splits
    equivalent: list[CVResult]  # within one standard error of it, by ascending validation loss
    fold_best: list[CVResult]  # selected by each outer fold's inner splits, repeat after repeat
    predictions: list[Predictions]  # of those models for their outer folds, for each repeat

    @property
    def smallest(self) -> CVResult:
        """The equivalent result with the fewest dimensions."""
        return min([self.best, *self.equivalent], key=lambda result: result.dim)


def find_candidates(results: list[CVResult]) -> list[CVResult]:
    """Return the results that can be selected: those with validation losses and a stored model.

    Reducers that the experiment sets apart are candidates only if there are no others.
    """
    blocks = [block for r in results[:1] for block in r.run.experiment.get_blocks(r.dataset)]
    excluded = {name for block in blocks if block.apart for name in block.reducers}
    comparable = [result for result in results if result.reducer not in excluded] or results
    return [
        result
        for result in sorted(comparable, key=lambda result: (result.reducer, result.classifier))
        if result.repeats and result.repeats[0].model_keys
        if all(arrays.validation for arrays in result.repeat_arrays)
    ]


def compute_validation_losses(
    candidates: list[CVResult], repeat: int | None = None, outer_fold: int | None = None
) -> list[Losses]:
    """Return the candidates' losses in all inner splits, or in those of one outer fold.

    They are Brier scores if every candidate has those, and otherwise errors.
    """
    uses_brier_scores = all(candidate.has_brier_scores for candidate in candidates)

    def compute_losses(arrays: TaskArrays) -> Losses:
        assert arrays.validation
        predictions, scores = arrays.validation, arrays.brier_scores if uses_brier_scores else None
        if outer_fold is not None:
            scores = None if scores is None else scores[predictions.outer_folds == outer_fold]
            predictions = predictions.select_outer_fold(outer_fold)
        return predictions.compute_losses(candidates[0].run.metric, scores)

    repeats = slice(None) if repeat is None else slice(repeat, repeat + 1)
    return [Losses.from_repeats(map(compute_losses, c.repeat_arrays[repeats])) for c in candidates]


def select_model(candidates: list[CVResult]) -> ModelSelection:
    """Return the selection among `candidates`, overall and within each outer fold.

    An outer fold's selection does not use that fold's test samples.
    """
    losses = compute_validation_losses(candidates)
    best = _select_index(candidates, losses)
    equivalent = find_within_one_standard_error(losses[best], losses)
    fold_best, predictions = [], []
    for repeat, arrays in enumerate(candidates[best].repeat_arrays):
        parts = []
        for fold in np.unique(arrays.test.outer_folds):
            inner_losses = compute_validation_losses(candidates, repeat, fold)
            fold_best.append(candidates[_select_index(candidates, inner_losses)])
            test = fold_best[-1].repeat_arrays[repeat].test
            parts.append(test.select_outer_fold(fold).select_first_ordering())
        predictions.append(Predictions.from_parts(parts))
    equivalent.sort(key=lambda index: losses[index].mean)
    return ModelSelection(
        candidates[best], [candidates[i] for i in equivalent], fold_best, predictions
    )


def _select_index(candidates: list[CVResult], losses: list[Losses]) -> int:
    """Return the index of the one of `candidates` that their validation `losses` select.

    Runs that predate the one-standard-error rule select the lowest loss.
    """
    best = min(range(len(losses)), key=lambda i: (round(losses[i].mean, 9), candidates[i].dim))
    if not candidates[0].run.one_standard_error_rule:
        return best
    complexities = [(c.complexity, c.dim, c.max_features or 0) for c in candidates]
    return select_least_complex(losses, complexities, best)
