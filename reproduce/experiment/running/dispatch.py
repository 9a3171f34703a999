"""Computing a queue's missing tasks, with retries. The executors are imported on demand."""

import threading
from collections.abc import Callable
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING, Any, TypeAlias

from reproduce.errors import ReproduceError
from reproduce.experiment.planning.planner import Plan
from reproduce.experiment.running.interrupts import defer_interrupts
from reproduce.experiment.running.task_queue import Batch, TaskQueue

if TYPE_CHECKING:
    from reproduce.experiment.running.cluster import ClusterExecutor
    from reproduce.experiment.running.local import ProcessExecutor, SerialExecutor
    from reproduce.io.dataset import Dataset

# `run_batches` starts batches in order, and closing its generator abandons those that still run.
# A batch fails after it has lost its worker `max_attempts` times.
Executor: TypeAlias = "SerialExecutor | ProcessExecutor | ClusterExecutor"
Caller = Callable[[Callable[[Plan], Any], Plan], Any]
# joblib has one pool of workers for the process, so runs in several threads use it in turn.
_LOCAL_LOCK = threading.Lock()


def execute_tasks(
    queue: TaskQueue, *, jobs: int | None, scheduler: str | None, on_done: Callable[[Batch], None]
) -> Caller:
    """Compute the missing tasks on a Dask `scheduler`, or else in `jobs` local processes.

    Return what calls a function of a plan in one of those processes, or else in this one.
    """
    call_in_worker = None
    if batches := queue.make_batches():
        # Unavailable data or an unreachable cluster stops the run here, before any write.
        plans = {plan.run.dataset: plan for plan in queue.plans}
        names = dict.fromkeys(batch.dataset for batch in batches)
        datasets = {name: plans[name].load_dataset() for name in names}
        with (
            _LOCAL_LOCK if scheduler is None else nullcontext(),
            closing(_create_executor(jobs, scheduler, datasets, queue)) as executor,
            queue.store.mark_in_use(),
        ):
            queue.save_runs()
            _run_with_retries(batches, executor, queue, on_done)
        call_in_worker = getattr(executor, "call_function", None)
    queue.save_runs(is_finished=True)

    def call_function(function: Callable[[Plan], Any], plan: Plan) -> Any:
        with _LOCAL_LOCK:
            return call_in_worker(function, plan) if call_in_worker else function(plan)

    return call_function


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
                    # In this order, so that Ctrl-C works while another run holds the lock.
                    with queue.store.acquire_lock(), defer_interrupts():
                        queue.complete_batch(result)
                    on_done(result.batch)
