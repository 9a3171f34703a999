"""Computing a queue's missing tasks, with retries. The executors are imported on demand."""

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from reproduce.errors import ReproduceError
from reproduce.experiment.running.interrupts import defer_interrupts
from reproduce.experiment.running.task_queue import Batch, DatasetFunction, TaskQueue

if TYPE_CHECKING:
    from reproduce.experiment.running.cluster import ClusterExecutor
    from reproduce.experiment.running.local import ProcessExecutor, SerialExecutor
    from reproduce.io.dataset import Dataset

# `run_batches` starts batches in order, and closing its generator abandons those that still run.
# A batch fails after it has lost its worker `max_attempts` times.
Executor: TypeAlias = "SerialExecutor | ProcessExecutor | ClusterExecutor"
# joblib has one pool of workers for the process, so runs in several threads use it in turn.
_LOCAL_LOCK = threading.Lock()


class Dispatcher(ExitStack):
    """Sends work to a Dask `scheduler`, or else to `jobs` local processes.

    The workers start when they are first needed, and are released when this context ends. They
    receive the data of the queue's missing tasks, and the data sets named in `function_datasets`.
    """

    def __init__(
        self,
        queue: TaskQueue,
        jobs: int | None,
        scheduler: str | None,
        function_datasets: Collection[str],
    ) -> None:
        super().__init__()
        self.queue, self._jobs, self._scheduler = queue, jobs, scheduler
        self._names = {*function_datasets, *(t.assignment.dataset for t in queue.missing_tasks)}

    @cached_property
    def _executor(self) -> Executor:
        plans = {p.run.dataset: p for p in self.queue.plans if p.run.dataset in self._names}
        datasets = {name: plan.load_dataset() for name, plan in plans.items()}
        if self._scheduler is None:
            self.enter_context(_LOCAL_LOCK)
        executor = _create_executor(self._jobs, self._scheduler, datasets, self.queue)
        self.callback(executor.close)
        return executor

    def execute_tasks(self, on_done: Callable[[Batch], None]) -> None:
        """Compute and store the queue's missing tasks. `on_done` receives each finished batch."""
        queue = self.queue
        if batches := queue.make_batches():
            # Unavailable data or an unreachable cluster stops the run here, before any write.
            executor = self._executor
            with queue.store.mark_in_use():
                queue.save_runs()
                _run_with_retries(batches, executor, queue, on_done)
        queue.save_runs(is_finished=True)

    def call_functions(self, functions: Sequence[DatasetFunction], dataset: str) -> list[Any]:
        """Return the result of calling each of `functions` on `dataset`, in the workers."""
        return self._executor.call_functions(functions, dataset)


def _create_executor(
    jobs: int | None, scheduler: str | None, datasets: dict[str, "Dataset"], queue: TaskQueue
) -> Executor:
    if scheduler is None:
        from reproduce.experiment.running.local import create_local_executor

        return create_local_executor(jobs, datasets, queue)
    try:
        from reproduce.experiment.running.cluster import ClusterExecutor
    except ImportError as error:
        raise ReproduceError("--scheduler needs Dask. Install reproduce's `dask` extra.") from error
    return ClusterExecutor(scheduler, datasets, queue)


def _run_with_retries(
    batches: list[Batch], executor: Executor, queue: TaskQueue, on_done: Callable[[Batch], None]
) -> None:
    for attempt in range(1, executor.max_attempts + 1):
        # A last attempt runs in isolation, as a concurrent batch may have killed the worker.
        is_last = attempt == executor.max_attempts
        concurrent = [batch for batch in batches if not (is_last or batch.timed)]
        groups, batches = [concurrent, *([b] for b in batches if is_last or b.timed)], []
        for group in groups:
            with closing(executor.run_batches(group)) as results:
                for result in results:
                    if result.worker_died and not is_last:
                        queue.warn(f"Trying again, as a worker died: {result.batch}")
                        batches.append(result.batch)
                        continue
                    # The lock comes first, so that Ctrl-C works while another run holds it.
                    with queue.store.acquire_lock(), defer_interrupts():
                        queue.complete_batch(result)
                    on_done(result.batch)
