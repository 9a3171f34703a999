"""Stored configurations as results: loading them, and what can be computed from one."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import asdict, replace

from reproduce.config.schema import NO_REDUCER, Block
from reproduce.methods.registry import (
    METHODS,
    get_classifier_title,
    get_method_title,
    split_reducer,
)
from reproduce.model_selection.method import Method
from reproduce.model_selection.task import EVALUATION_REVISION
from reproduce.stats.estimates import METRIC_TITLES, SIGNIFICANCE_LEVEL, Estimate, estimate_error
from reproduce.storage.records import DONE, Configuration, Run
from reproduce.storage.store import Store

if TYPE_CHECKING:
    from reproduce.stats.losses import Losses
    from reproduce.storage.arrays import TaskArrays

Key = TypeVar("Key")


class CVResult(Configuration, frozen=True, kw_only=True, eq=False, dict=True):
    """A configuration with its run. Its estimates and arrays exist only once it is done."""

    store: Store
    run: Run

    @property
    def dataset(self) -> str:
        return self.run.dataset

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.study_seeds or self.run.seeds

    @property
    def is_done(self) -> bool:
        return self.status == DONE

    @property
    def is_reduced(self) -> bool:
        return self.reducer != NO_REDUCER

    @property
    def step_names(self) -> list[str]:
        return [*split_reducer(self.reducer), self.classifier]

    @property
    def reducer_method(self) -> Method | None:
        """The reducer's last step, if it is built in."""
        return METHODS.get(self.reducer.rpartition("+")[2])

    @property
    def max_features(self) -> int | None:
        """The maximum number of features that the reducer selects, or None if it uses all."""
        key = f"{self.reducer.rpartition('+')[2]}.max_features"
        value = (self.repeats[0].params if self.repeats else self.variant).get(key)
        return value if isinstance(value, int) else None

    @property
    def is_initialization(self) -> bool:
        """Whether the reducer ran no iteration in some repeat. Its title then says so."""
        method = self.reducer_method
        has_no_iteration = any(repeat.metrics.get("n_iter") == 0 for repeat in self.repeats)
        return bool(method and method.has_usable_init and has_no_iteration)

    @property
    def reducer_title(self) -> str:
        title = get_method_title(self.reducer, self.run.experiment)
        return f"{title} initialization" if self.is_initialization else title

    @property
    def classifier_title(self) -> str:
        params = self.repeats[0].params if self.repeats else self.variant
        return get_classifier_title(self.classifier, params, self.run.experiment)

    @cached_property
    def block(self) -> Block | None:
        """The experiment's block that has this reducer."""
        blocks = self.run.experiment.get_blocks(self.dataset)
        return next((block for block in blocks if self.reducer in block.reducers), None)

    @property
    def apart(self) -> str | None:
        """The reason why it is not compared with the other reducers, if there is one."""
        return self.block.apart if self.block else None

    @property
    def outdated(self) -> list[str]:
        """The code that has changed since it was computed: methods, or "evaluation"."""
        if not self.is_done:
            return []
        names = [k for k, v in self.revisions.items() if k in METHODS and METHODS[k].revision != v]
        names += [
            name
            for name, code_hash in self.run.code_hashes.items()
            if name in self.revisions and self.code_hashes.get(name) != code_hash
        ]
        return names + ["evaluation"] * (self.evaluation_revision != EVALUATION_REVISION)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """The test error by each metric."""
        return {
            metric: estimate_error([repeat.scores[metric] for repeat in self.repeats])
            for metric in METRIC_TITLES
        }

    @property
    def estimate(self) -> Estimate:
        """The test error by the run's metric."""
        return self.estimates[self.run.metric]

    @cached_property
    def repeat_arrays(self) -> list["TaskArrays"]:
        return [self.store.load_task_arrays(self.run, repeat) for repeat in self.repeats]

    @property
    def arrays(self) -> "TaskArrays":
        """The first repeat's arrays, which describe the stored model."""
        return self.repeat_arrays[0]

    @property
    def has_brier_scores(self) -> bool:
        return all(arrays.brier_scores.size for arrays in self.repeat_arrays)

    @property
    def class_names(self) -> list[str]:
        return self.arrays.classes.tolist()

    @cached_property
    def losses(self) -> "Losses":
        """The test samples' losses, over all repeats."""
        from reproduce.stats.predictions import pool_losses  # This imports NumPy.

        return pool_losses((arrays.test for arrays in self.repeat_arrays), self.run.metric)

    @cached_property
    def angle(self) -> float:
        """The angle of a projection from two features to one, in degrees from the x axis."""
        x, y = self.store.arrays(self.repeats[0].transformer_keys[-1])["components"][0]
        return math.degrees(math.atan2(y, x)) % 180

    @property
    def fit_seconds(self) -> float:
        """The time to fit the final model's last reducer and its classifier."""
        return sum(self.get_metric(name) or 0 for name in ("fit_seconds", "train_seconds"))

    @property
    def full_command(self) -> str:
        return self.store.complete_command(self.command)

    def split_repeats(self) -> list["CVResult"]:
        """Return a result for each repeat, in the order of the seeds."""
        return [replace(self, repeats=(repeat,)) for repeat in self.repeats]

    def get_metric(self, name: str) -> float | None:
        """Return the mean over the repeats of the metric `name`, or None if none has it."""
        values = [repeat.metrics.get(name) for repeat in self.repeats]
        numbers = [value for value in values if isinstance(value, int | float)]
        return fmean(numbers) if numbers else None

    def get_param_values(self, name: str) -> list[object]:
        """Return the distinct values of `name`, such as "svm.C", in the repeats' final models."""
        values = [repeat.params[name] for repeat in self.repeats if name in repeat.params]
        return [value for index, value in enumerate(values) if value not in values[:index]]

    def get_trace(self, subset: str, measure: str) -> list[float]:
        """Return `measure` ("scatter" or "irregularity") on `subset` ("train" or "test").

        The list has a value for each iteration.
        """
        trace: Any = self.repeats[0].metrics.get("trace", []) if self.is_done else []
        return [iteration[subset][measure] for iteration in trace]


def load_results(store: Store, *runs: Run) -> list[CVResult]:
    """Return the results in `store` of the tables and studies of `runs`, in experiment order."""
    return [
        result
        for run in runs
        for result in sorted(
            (CVResult(**asdict(stored), store=store, run=run) for stored in store.results(run)),
            key=_get_sort_key,
        )
    ]


def _get_sort_key(result: CVResult) -> tuple[object, ...]:
    blocks = result.run.experiment.get_blocks(result.dataset)
    return (
        bool(result.apart),
        rank_name(result.reducer, [name for block in blocks for name in block.reducers]),
        result.dim,
        rank_name(result.classifier, [name for block in blocks for name in block.classifiers]),
        rank_variant(result),
    )


def rank_name(name: str, known_names: list[str]) -> tuple[int, str]:
    """Return a sort key that keeps the order of `known_names`, and puts other names last."""
    return known_names.index(name) if name in known_names else len(known_names), name


def rank_variant(result: CVResult) -> list[tuple[str, float, str]]:
    """Return a sort key for variants, with numbers ascending and before strings."""
    return [
        (name, value, "") if isinstance(value, int | float) else (name, math.inf, str(value))
        for name, value in result.variant.items()
    ]


def group_results(
    results: Iterable[CVResult], key: Callable[[CVResult], Key]
) -> dict[Key, list[CVResult]]:
    """Return `results` grouped by the function `key`, in their original order."""
    groups: dict[Key, list[CVResult]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


def filter_study(results: Iterable[CVResult], study: str | None) -> list[CVResult]:
    """Return the `results` of `study` or, if it is None, those of the main tables."""
    return [result for result in results if result.study == study]


def find_lowest_error(results: Iterable[CVResult]) -> CVResult:
    return min(results, key=lambda result: result.estimate.value)


def find_tied_with_best(results: list[CVResult]) -> list[CVResult]:
    """Return the best of `results` and those tied with it, or [] if fewer than two compete."""
    candidates = [result for result in results if result.is_done and not result.apart]
    candidates = [result for result in candidates if not result.outdated] or candidates
    if len(candidates) < 2:
        return []
    best = find_lowest_error(candidates)
    if best.run.experiment.bold == "lowest":
        lowest = round(best.estimate.value, 2)
        return [result for result in candidates if round(result.estimate.value, 2) == lowest]
    compute_p = best.losses.compute_p_different
    return [result for result in candidates if compute_p(result.losses) >= SIGNIFICANCE_LEVEL]


def compute_error_range(results: list[CVResult]) -> float | None:
    errors = [result.estimate.value for result in results if result.is_done]
    return max(errors) - min(errors) if len(errors) > 1 else None
