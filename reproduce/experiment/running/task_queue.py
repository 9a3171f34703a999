"""The planned tasks that the store lacks, in batches, and saving their configurations."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from reproduce.experiment.planning.planner import Plan
from reproduce.model_selection.task import Step, Task
from reproduce.storage.records import DONE, FAILED, PENDING, Configuration, Record, Repeat, Run
from reproduce.storage.store import DamagedFileError, Store

if TYPE_CHECKING:
    from reproduce.io.dataset import Dataset

DatasetFunction = Callable[["Dataset"], Any]  # work for a worker, other than a batch


@dataclass(frozen=True)
class Batch:
    """Tasks that share their transformers."""

    tasks: tuple[Task, ...]

    @property
    def dataset(self) -> str:
        return self.tasks[0].assignment.dataset

    @property
    def timed(self) -> bool:
        return self.tasks[0].timed

    @property
    def cost(self) -> float:
        """The approximate duration in seconds, if the data were Letter."""
        first = self.tasks[0]
        transformers = sum(map(_estimate_cost, first.transformers)) * (1 + (first.dim or 0) / 4)
        classifiers = sum(_estimate_cost(task.classifier) for task in self.tasks if task.classifier)
        return transformers + classifiers * (1 if first.dim else 2)  # unreduced data takes longer

    def __str__(self) -> str:
        first = self.tasks[0]
        return str(dataclasses.replace(first, classifier=None) if first.transformers else first)


def _estimate_cost(step: Step) -> float:
    return step.method.cost * (1 + sum(map(len, step.param_grid.values())))


class BatchResult(NamedTuple):
    """The outcome of a batch. The records of its finished tasks are in the store."""

    batch: Batch
    failures: Mapping[str, str] = {}  # reasons, by the tasks' keys
    worker_died: bool = False  # possibly because of another batch


class TaskQueue:
    def __init__(
        self, plans: list[Plan], store: Store, *, force: bool, warn: Callable[[str], None]
    ):
        self.plans, self.store, self.force, self.warn = plans, store, force, warn
        self.failures: dict[str, str] = {}
        self._started = datetime.now(UTC).isoformat()
        self._is_intact: dict[str, bool] = {}
        planned = (task for plan in plans for task in plan.all_tasks)
        # Where a study shares a task with a table, the table's comes last and stores the model.
        self.tasks = {task.key: task for task in sorted(planned, key=lambda t: t.stores_model)}
        self._repeats = {k: None if force else self._find_repeat(t) for k, t in self.tasks.items()}

    @property
    def missing_tasks(self) -> list[Task]:
        return [task for key, task in self.tasks.items() if self._repeats[key] is None]

    def make_batches(self) -> list[Batch]:
        """Return the missing tasks in batches, by data set, by seed and by descending cost.

        The workers then finish at about the same time. The timed tasks of a study alternate, so
        that a change in the machine's load affects them alike.
        """
        by_key: dict[str, list[Task]] = {}
        for task in self.missing_tasks:
            by_key.setdefault(task.batch_key, []).append(task)
        datasets = list(dict.fromkeys(plan.run.dataset for plan in self.plans))
        batches = (Batch(tuple(tasks)) for tasks in by_key.values())
        return sorted(
            batches, key=lambda b: (datasets.index(b.dataset), b.tasks[0].assignment.seed, -b.cost)
        )

    def load_reusable_records(self, batch: Batch) -> list[Record]:
        """Return the stored records that `batch` can reuse: training data, and fixed steps."""
        task, records = batch.tasks[0], []
        spec = task.make_spec({}, None, excluded_folds=task.protocol.final_excluded_folds)
        for end in range(0 if self.force or task.timed else len(task.transformers) + 1):
            if any(step.param_grid or step.params.get("trace") for step in task.transformers[:end]):
                break
            with suppress(DamagedFileError):
                records.append(self.store.find_record(spec[:end].key))
        return list(filter(None, records))

    def complete_batch(self, result: BatchResult) -> None:
        """Read a batch's repeats from the store, and save the configurations that they are in."""
        self._is_intact = {key: True for key, is_intact in self._is_intact.items() if is_intact}
        for task in result.batch.tasks:
            self._repeats[task.key] = (
                None if task.key in result.failures else self._find_repeat(task)
            )
            if self._repeats[task.key] is None:
                reason = "its worker died" if result.worker_died else "its record was lost"
                self.failures[task.key] = result.failures.get(task.key, reason)
                self.warn(f"Failed: {task}: {self.failures[task.key]}")
        keys = {task.key for task in result.batch.tasks}
        for plan in self.plans:
            for configuration, tasks in plan.configurations:
                if any(task.key in keys for task in tasks):
                    self._save_configuration(plan.run, configuration, tasks)

    def save_runs(self, is_finished: bool = False) -> None:
        """Write every configuration in its current state, and then its run."""
        for plan in self.plans:
            for configuration, tasks in plan.configurations:
                self._save_configuration(plan.run, configuration, tasks)
            if is_finished and plan.table_rows:
                self.store.save_table_rows(plan.run, plan.table_rows)
            # The run is saved last, because that makes it visible to readers.
            finished = datetime.now(UTC).isoformat() if is_finished else ""
            code_hashes = {k: v for c, _ in plan.configurations for k, v in c.code_hashes.items()}
            run = replace(
                plan.run, code_hashes=code_hashes, started=self._started, finished=finished
            )
            self.store.save_run(run)

    def _has_record(self, key: str) -> bool:
        if key not in self._is_intact:
            try:
                self._is_intact[key] = self.store.find_record(key) is not None
            except DamagedFileError as error:
                self._is_intact[key] = False
                self.warn(f"{error.path} is damaged; its task counts as missing.")
        return self._is_intact[key]

    def _find_repeat(self, task: Task) -> Repeat | None:
        """Return a task's result, if its record and those of its model are intact."""
        if not self._has_record(task.key) or not (
            repeat := self.store.load_record(task.key).repeat
        ):
            return None
        if not task.stores_model:
            repeat = replace(repeat, model_keys=(), training_data_key=None)
        missing_keys = [key for key in repeat.record_keys if not self._has_record(key)]
        return None if missing_keys else repeat

    def _save_configuration(
        self, run: Run, configuration: Configuration, tasks: Sequence[Task]
    ) -> None:
        """Save `configuration` under `run`, with the status that its `tasks` have reached.

        A stored, finished configuration is replaced only by another finished one, or by the failure
        of tasks with different keys.
        """
        keys = [task.key for task in tasks]
        repeats = tuple(filter(None, map(self._repeats.get, keys)))
        if reasons := [self.failures[key] for key in keys if key in self.failures]:
            configuration = replace(configuration, status=FAILED, reason=reasons[0])
        elif keys and len(repeats) == len(keys):
            configuration = replace(configuration, status=DONE, repeats=repeats)
        with self.store.acquire_lock():
            previous, status = (
                self.store.find_configuration(run, configuration.key),
                configuration.status,
            )
            if previous and previous.status == DONE:
                has_equal_keys = [repeat.score for repeat in previous.repeats] == keys
                if status == PENDING or (status == FAILED and has_equal_keys):
                    return
            self.store.save_configuration(run, configuration)
