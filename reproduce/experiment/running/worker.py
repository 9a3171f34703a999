"""Computing a batch's records. This module uses no file, so a worker can run on any machine."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress

import numpy as np
from joblib import parallel_config
from numba.core import event
from threadpoolctl import ThreadpoolController

from reproduce.errors import format_exception
from reproduce.experiment.running.task_queue import Batch
from reproduce.experiment.running.task_records import iter_records
from reproduce.io.dataset import Dataset
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.fitting import FittedStep, fit_estimators
from reproduce.model_selection.nested_cv import cross_validate
from reproduce.model_selection.task import FoldAssignment, Step
from reproduce.stats.estimates import ERROR
from reproduce.storage.arrays import restore_estimator
from reproduce.storage.records import Record

_THREAD_POOLS = ThreadpoolController()
# An untimed first pass has loaded the compiled code of these pipelines into this process.
_WARMED_UP: set[tuple[Step, ...]] = set()


def compute_batch(
    batch: Batch,
    dataset: Dataset,
    stored: Sequence[Record],
    save_record: Callable[[Record], None],
    caches: dict[FoldAssignment, FitCache] | None = None,
) -> dict[str, str]:
    """Pass each new record to `save_record`. Return the failed tasks' reasons, by their keys.

    The steps in `stored` are restored, not fitted again. `caches` carries the preprocessed folds
    to a worker's next batch.
    """
    failures, assignment = {}, batch.tasks[0].assignment
    cache = (caches or {}).get(assignment) or FitCache(dataset, assignment)
    stored_keys = {record.key for record in stored}
    if caches is not None:
        caches.clear()
    for record in (record for record in stored if record.method and not record.refit):
        cache.stored[record.key] = FittedStep([restore_estimator(record)], record.metrics)
    # Under joblib's default backend, a method's n_jobs would count as 1 in a daemon process.
    with _THREAD_POOLS.limit(limits=1), parallel_config("threading"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for task in batch.tasks:
            try:
                if task.timed and task.steps not in _WARMED_UP:
                    cross_validate(task, FitCache(dataset, assignment))
                    _WARMED_UP.add(task.steps)
                records = list(iter_records(task, cross_validate(task, cache), cache, stored_keys))
            except (Exception, SystemExit) as error:
                failures[task.key] = format_exception(error)
                continue
            for record in records:
                save_record(record)
                stored_keys.add(record.key)
    if caches is not None:
        cache.keep_preprocessing()
        caches[assignment] = cache
    return failures


class _CompilationGuard(event.Listener):
    """Interrupts a compilation, which numba starts only for a function that is not in its cache."""

    def on_start(self, event: event.Event) -> None:
        raise InterruptedError

    def on_end(self, event: event.Event) -> None:
        pass


def compile_steps(steps: list[Step], n_classes: int, cache_only: bool) -> bool:
    """Fit and apply each step on toy data, so that numba caches its machine code on disk.

    If `cache_only`, return False instead of compiling anything.
    """
    labels = np.arange(60) % min(n_classes, 3)
    X = np.random.RandomState(0).normal(size=(60, 4)) + labels[:, None]
    guard = event.install_listener("numba:compile", _CompilationGuard())
    with suppress(InterruptedError), guard if cache_only else nullcontext():
        for step in (step.with_params({}) for step in steps):
            dim = {step.method.dim_parameter: 2} if step.method.dim_parameter in step.params else {}
            step = dataclasses.replace(step, params={**step.params, **dim})
            with suppress(ValueError):  # the run's parameters may not suit so few samples
                fit_estimators(step, X, labels, 0, ERROR, all_orderings=False).estimator.predict(X)
        return True
    return False
