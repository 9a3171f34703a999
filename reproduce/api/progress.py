"""A run's progress on standard error: a bar on a terminal, occasional lines elsewhere."""

import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from reproduce.experiment.running.task_queue import Batch

_LOG_INTERVAL = 15  # Without a terminal, a line is printed at most once in this many seconds.


class RunProgress(Progress):
    """A display of the progress through `batches`, which prints nothing if `quiet`."""

    def __init__(self, batches: list[Batch], quiet: bool) -> None:
        console = Console(
            stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
        shows_bar = not quiet and (console.is_terminal or console.is_jupyter)
        super().__init__(*columns, console=console, transient=True, disable=not shows_bar)
        self.n_tasks, self.n_done = sum(len(batch.tasks) for batch in batches), 0
        self.cost, self.cost_done = sum(batch.cost for batch in batches), 0.0
        self.bar = self.add_task(f"0/{self.n_tasks} tasks", total=self.cost)
        self.start_time, self.next_line_time = time.monotonic(), 0.0

    def stop(self) -> None:
        if not self.disable:  # With the bar disabled, rich 13 would print an empty line.
            super().stop()

    def record_batch(self, batch: Batch) -> None:
        """Count `batch` as finished, and update the estimate of the remaining time."""
        self.n_done, self.cost_done = self.n_done + len(batch.tasks), self.cost_done + batch.cost
        now = time.monotonic()
        seconds = (now - self.start_time) * max(self.cost - self.cost_done, 0) / self.cost_done
        status = (
            f"{self.n_done}/{self.n_tasks} tasks, about {timedelta(seconds=round(seconds))} left"
        )
        self.update(self.bar, description=status, completed=self.cost_done)
        if self.disable and now >= self.next_line_time:
            self.console.print(status)
            self.next_line_time = now + _LOG_INTERVAL
