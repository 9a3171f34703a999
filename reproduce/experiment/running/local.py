"""Workers on this machine: joblib's processes, or else the driver's own process."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, suppress
from functools import cache, partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from joblib import Parallel, cpu_count, delayed, effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend

from reproduce.errors import ReproduceError, format_exception
from reproduce.experiment.running.interrupts import defer_interrupts
from reproduce.experiment.running.task_queue import Batch, BatchResult, DatasetFunction, TaskQueue
from reproduce.garbage_collection import reduce_garbage_collection
from reproduce.io.dataset import Dataset
from reproduce.model_selection.task import FoldAssignment, Step
from reproduce.storage.records import Record
from reproduce.storage.store import Store

if TYPE_CHECKING:
    from reproduce.model_selection.fit_cache import FitCache

_COMPILE_NOTICE = (
    "Compiling the numerical loops, which takes under a minute. Later runs reuse them."
)
Caches = dict[FoldAssignment, "FitCache"]
_DATASETS: dict[str, Dataset] = {}  # in a worker, by name
_CACHES: Caches = {}  # in a worker


def create_local_executor(
    jobs: int | None, datasets: dict[str, Dataset], queue: TaskQueue
) -> "SerialExecutor | ProcessExecutor":
    """Return an executor with `jobs` processes, or a serial one if joblib cannot start any.

    That is so under JOBLIB_MULTIPROCESSING=0, in a daemon process, and without semaphores.
    """
    with warnings.catch_warnings(action="ignore"), parallel_config("loky"):
        if getattr(get_active_backend()[0], "uses_threads", False) or effective_n_jobs(2) <= 1:
            return SerialExecutor(datasets, queue)
    return ProcessExecutor(jobs or cpu_count(), datasets, queue)


def _compute_records(
    batch: Batch, dataset: Dataset, stored: list[Record], store: Store, force: bool, caches: Caches
) -> dict[str, str]:
    """Compute `batch`, save its records in `store`, and return the failure reasons by task key.

    The worker saves the records itself, because joblib drops results in transit if a worker dies.
    """
    from reproduce.experiment.running.worker import compute_batch  # This import takes 2 s.

    return compute_batch(
        batch, dataset, stored, partial(store.save_record, overwrite=force), caches
    )


class SerialExecutor:
    """Computes one batch after another in the driver's process."""

    max_attempts = 1

    def __init__(self, datasets: dict[str, Dataset], queue: TaskQueue) -> None:
        self._datasets, self._queue, self._caches = datasets, queue, Caches()

    def run_batches(self, batches: list[Batch]) -> Generator[BatchResult, None, None]:
        queue = self._queue
        for batch in batches:
            dataset, stored = self._datasets[batch.dataset], queue.load_reusable_records(batch)
            yield BatchResult(
                batch,
                _compute_records(batch, dataset, stored, queue.store, queue.force, self._caches),
            )

    def call_functions(self, functions: Sequence[DatasetFunction], dataset: str) -> list[Any]:
        return [function(self._datasets[dataset]) for function in functions]

    def close(self) -> None:
        pass


@cache
def _open_parent_sentinel() -> tuple[Any, Any]:
    """Return both ends of a pipe that is never written to, and closes when the driver exits."""
    return multiprocessing.Pipe(duplex=False)


def _start_worker(parent_sentinel: Connection, datasets: dict[str, Dataset]) -> None:
    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            parent_sentinel.recv_bytes()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the driver ends its workers
    threading.Thread(target=exit_with_parent, daemon=True).start()
    _DATASETS.update(datasets)
    # joblib replaces a worker that grows after its first task, so the methods are loaded before.
    reduce_garbage_collection()
    import_module("reproduce.experiment.running.worker")


def _call_in_worker(function: DatasetFunction, dataset: str) -> Any:
    return function(_DATASETS[dataset])


def _compile_in_worker(steps: list[Step], n_classes: int, cache_only: bool) -> bool:
    from reproduce.experiment.running.worker import compile_steps

    return compile_steps(steps, n_classes, cache_only)


def _compute_in_worker(
    index: int, batch: Batch, stored: list[Record], results_dir: Path, force: bool
) -> tuple[int, dict[str, str]]:
    dataset = _DATASETS[batch.dataset]
    return index, _compute_records(batch, dataset, stored, Store(results_dir), force, _CACHES)


class ProcessExecutor:
    """Computes in joblib's worker processes.

    Each worker receives the data sets once, as it starts. If one worker dies, all are replaced.
    """

    max_attempts = 3

    def __init__(self, max_workers: int, datasets: dict[str, Dataset], queue: TaskQueue) -> None:
        self._max_workers, self._datasets, self._queue = max_workers, datasets, queue
        self._n_workers = min(max_workers, len(queue.make_batches()))
        self._is_compiled = False
        self._other_threads = set(threading.enumerate())

    def run_batches(self, batches: list[Batch]) -> Generator[BatchResult, None, None]:
        pending = deque(range(len(batches)))
        while pending:
            running: set[int] = set()
            try:
                with ExitStack() as stack:
                    parallel = self._start_workers(stack, "generator_unordered")
                    self._compile_loops(parallel, batches)
                    results = parallel(self._iter_calls(batches, pending, running))
                    stack.callback(results.close)
                    for index, failures in results:
                        running.remove(index)
                        yield BatchResult(batches[index], failures)
            except BrokenExecutor:  # joblib has ended every worker, and cannot say which died
                yield from (
                    BatchResult(batches[index], worker_died=True) for index in sorted(running)
                )
            except BaseException:
                # joblib leaves a thread to release its semaphores, and warns if we exit first.
                for thread in set(threading.enumerate()) - self._other_threads:
                    thread.join(timeout=1)
                raise

    def call_functions(self, functions: Sequence[DatasetFunction], dataset: str) -> list[Any]:
        self._n_workers = min(self._max_workers, max(self._n_workers, len(functions)))
        with ExitStack() as stack:
            parallel = self._start_workers(stack, "generator")
            return list(parallel(delayed(_call_in_worker)(f, dataset) for f in functions))

    def _compile_loops(self, parallel: Parallel, batches: list[Batch]) -> None:
        """Compile the reducers in one worker and the classifiers in another, once."""
        tasks = [] if self._is_compiled else [task for batch in batches for task in batch.tasks]
        self._is_compiled = True
        transformers = [step for task in tasks for step in task.transformers]
        classifiers = [task.classifier for task in tasks if task.classifier]
        by_name = [
            {s.name: s for s in steps if s.method.is_compiled}
            for steps in (transformers, classifiers)
        ]
        n_classes = len(self._datasets[batches[0].dataset].classes)
        calls = [
            partial(delayed(_compile_in_worker), [*d.values()], n_classes) for d in by_name if d
        ]
        if not all(list(parallel(call(cache_only=True) for call in calls))):
            self._queue.warn(_COMPILE_NOTICE)
            list(parallel(call(cache_only=False) for call in calls))

    def _iter_calls(
        self, batches: list[Batch], pending: deque[int], running: set[int]
    ) -> Iterator[object]:
        queue = self._queue
        results_dir = queue.store.results_dir.absolute()
        while pending:
            index = pending.popleft()
            running.add(index)
            batch = batches[index]
            stored = queue.load_reusable_records(batch)
            yield delayed(_compute_in_worker)(index, batch, stored, results_dir, queue.force)

    def _start_workers(self, stack: ExitStack, return_as: str) -> Parallel:
        """Return a Parallel that is entered in `stack`, once one of its workers responds.

        Ctrl-C is deferred until then, because it would leave the workers half started.
        """
        stack.enter_context(warnings.catch_warnings())
        # joblib warns when it replaces a worker that has grown, and when tasks are abandoned.
        warnings.filterwarnings(
            "ignore", r"A worker stopped while|\d+ tasks (have been|which were)"
        )
        stack.enter_context(parallel_config("loky", inner_max_num_threads=1))
        parallel = Parallel(
            n_jobs=max(2, self._n_workers),  # with 1, joblib would compute in this process
            pre_dispatch=self._n_workers,
            batch_size=1,
            max_nbytes=None,
            return_as=return_as,
            initializer=_start_worker,
            initargs=(_open_parent_sentinel()[0], self._datasets),
        )
        try:
            # The first two steps each start a helper process, which unblocks SIGINT.
            with defer_interrupts():
                multiprocessing.get_context("spawn").Lock()
            with defer_interrupts():
                stack.enter_context(parallel)
            with defer_interrupts():
                list(parallel([delayed(os.getpid)()]))
        except (OSError, BrokenExecutor) as error:
            message = f"cannot start a worker ({format_exception(error)}). Try fewer --jobs."
            raise ReproduceError(message) from error
        return parallel

    def close(self) -> None:
        """Do nothing, because joblib ends its idle workers when the program exits."""
