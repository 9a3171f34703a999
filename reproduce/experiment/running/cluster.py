"""The workers of a Dask cluster, which share no directory with the driver."""

import logging
import threading
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker
from distributed.comm import resolve_address

from reproduce.errors import ReproduceError, format_exception
from reproduce.experiment.running.task_queue import Batch, BatchResult, DatasetFunction, TaskQueue
from reproduce.io.dataset import Dataset
from reproduce.methods.registry import METHODS
from reproduce.model_selection.task import EVALUATION_REVISION
from reproduce.storage.records import Record

_CONNECT_TIMEOUT = 5
# BLAS limits and warning filters belong to the process, so its threads compute one at a time.
_WORKER_LOCK = threading.Lock()


class _DatasetPlugin(WorkerPlugin):
    """Holds the data sets in each worker.

    Unlike scattered data, a plugin survives the death of a worker, and is sent once to each worker
    that joins later.
    """

    def __init__(self, datasets: dict[str, Dataset]) -> None:
        self.datasets = datasets


def _compute_records(
    batch: Batch, stored: list[Record], plugin: str
) -> tuple[BatchResult, list[Record]]:
    from reproduce.experiment.running.worker import (
        compute_batch,  # the driver never needs the methods
    )

    steps = [step for task in batch.tasks for step in task.steps if not step.method.is_custom]
    is_compatible = all(
        s.name in METHODS and METHODS[s.name].revision == s.method.revision for s in steps
    )
    if not is_compatible or batch.tasks[0].assignment.revision != EVALUATION_REVISION:
        reason = "the worker has another release of reproduce. Install the same everywhere."
        return BatchResult(batch, {task.key: reason for task in batch.tasks}), []
    records: list[Record] = []
    compute = partial(compute_batch, batch, stored=stored, save_record=records.append)
    return BatchResult(batch, _call_in_worker(compute, batch.dataset, plugin)), records


def _call_in_worker(function: DatasetFunction, dataset: str, plugin: str) -> Any:
    installed = get_worker().plugins[plugin]
    assert isinstance(installed, _DatasetPlugin)
    with _WORKER_LOCK:
        return function(installed.datasets[dataset])


class ClusterExecutor:
    max_attempts = 2  # Within each attempt, Dask itself tries several workers.

    def __init__(self, address: str, datasets: dict[str, Dataset], queue: TaskQueue) -> None:
        self._address, self._queue = address, queue
        self._unsent: _DatasetPlugin | None = _DatasetPlugin(datasets)
        self._plugin = f"reproduce-{uuid.uuid4().hex}"
        self._last_message: str | None = None
        # Dask logs a traceback for every failure that is reported here in one line.
        for name in "distributed", "distributed.client", "tornado":
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            resolve_address(address)  # a Client that fails on this hangs when it is collected
            self._client = Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
        except Exception as error:
            raise ReproduceError(
                f"cannot reach a Dask scheduler at {address!r}. "
                "Give the address that `dask scheduler` printed, such as tcp://HOST:8786."
            ) from error

    def run_batches(self, batches: list[Batch]) -> Generator[BatchResult, None, None]:
        pending, running = deque(batches), dict[Future, Batch]()
        done: SimpleQueue[Future] = SimpleQueue()
        while pending or running:
            n_workers = self._count_workers()
            while pending and len(running) < n_workers:
                stored = self._queue.load_reusable_records(pending[0])
                future = self._submit_call(_compute_records, pending[0], stored)
                running[future] = pending.popleft()
                future.add_done_callback(done.put)
            with suppress(Empty):
                future = done.get(timeout=1)
                yield self._collect_result(future, running.pop(future))

    def call_functions(self, functions: Sequence[DatasetFunction], dataset: str) -> list[Any]:
        self._count_workers()  # This warns if the cluster has no workers.
        futures = [self._submit_call(_call_in_worker, function, dataset) for function in functions]
        return [future.result() for future in futures]

    @contextmanager
    def _report_connection_errors(self) -> Iterator[None]:
        try:
            yield
        except (Exception, CancelledError) as error:
            raise ReproduceError(
                f"the cluster at {self._address} failed ({format_exception(error)}). Check that it "
                "is up and has reproduce installed, then repeat the command; finished work is kept."
            ) from error

    def _count_workers(self) -> int:
        with self._report_connection_errors():
            threads = self._client.nthreads()
        message = None
        if not threads:
            message = f"Waiting for workers to join {self._address}."
        elif max(threads.values()) > 1:
            message = "A worker runs one task at a time. Use --nworkers N --nthreads 1 for N cores."
        if message and message != self._last_message:
            self._queue.warn(message)
        self._last_message = message
        return len(threads)

    def _submit_call(self, function: Callable[..., Any], *arguments: Any) -> Future:
        """Start `function(*arguments, plugin)` on a worker that has received the data sets."""
        with self._report_connection_errors():
            if self._unsent:
                self._client.register_plugin(self._unsent, name=self._plugin)
                self._unsent = None
            # The arguments are bound first, because Dask would search them for nested tasks.
            return self._client.submit(partial(function, *arguments, self._plugin), pure=False)

    def _collect_result(self, future: Future, batch: Batch) -> BatchResult:
        with self._report_connection_errors():
            try:
                result, records = future.result()
            except KilledWorker:
                return BatchResult(batch, worker_died=True)
        for record in records:
            self._queue.store.save_record(record, overwrite=self._queue.force)
        return result

    def close(self) -> None:
        def close_client() -> None:
            with suppress(Exception):
                self._client.unregister_worker_plugin(self._plugin)
            with suppress(Exception):
                self._client.close()

        # A cluster that does not respond must not hold up Ctrl-C.
        thread = threading.Thread(target=close_client, daemon=True)
        thread.start()
        thread.join(timeout=1)
