"""`reproduce.run`, which the command `reproduce run` calls too."""

import dataclasses
import os
import sys
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from reproduce.api.planning import plan_request
from reproduce.api.progress import RunProgress
from reproduce.api.result import RunResult
from reproduce.errors import ReproduceError, UsageError, format_exception
from reproduce.experiment.planning.planner import Plan
from reproduce.experiment.planning.validation import iter_cost_warnings
from reproduce.experiment.request import Request
from reproduce.experiment.running.dispatch import Dispatcher
from reproduce.experiment.running.task_queue import TaskQueue
from reproduce.options import TableSource, expand_path, parse_flag
from reproduce.storage.records import Run
from reproduce.storage.store import Store


def run(
    train: TableSource = None,
    y: Any = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
    force: bool = False,
    quiet: bool = False,
    data_dir: str | Path | None = None,
    results_dir: str | Path | None = None,
    **options: Any,
) -> RunResult:
    """Fit reducers and classifiers, store the results, and return them.

    Only the tasks that are not yet stored are computed. The command line reads the same results.

    Parameters
    ----------
    train : data frame, path or array-like of shape (n_samples, n_features), default=None
        Your table, as a pandas or polars frame or as a file. Omit it if you give `dataset`.
    y : array-like of shape (n_samples,), default=None
        The classes, if `train` is a frame or array of only the features. `group` may then be
        an array too.
    jobs : int, default=None
        The number of worker processes, by default one for each core.
    scheduler : str, default=None
        The address of a Dask cluster to compute on.
    dry_run : bool, default=False
        Compute nothing. Printing the result then shows how the table is read, and the tasks.
    force : bool, default=False
        Compute stored tasks again.
    quiet : bool, default=False
        Print neither the progress nor the messages on your table.
    data_dir, results_dir : str or Path, default=None
        By default REPRODUCE_DATA_DIR and REPRODUCE_RESULTS_DIR, or else "data" and "results".
    **options
        The other options of `reproduce run`, such as `label="kind"`, `dims=[1, 2]`,
        `no_scale=True` or `set={"svm.C": [1, 10]}`.

    Returns
    -------
    RunResult
        It prints the summary, and has the typed `summary`, the `metrics` and the `model`.
    """
    if jobs is not None and scheduler is not None:
        raise UsageError("--jobs does not go with --scheduler, which uses the cluster's workers.")
    if jobs is not None and jobs < 1:
        raise UsageError(f"--jobs must be at least 1, not {jobs}.")
    dry_run, force, quiet = (parse_flag(flag or False) for flag in (dry_run, force, quiet))
    options["train"] = train
    if y is not None:
        from reproduce.api.arrays import make_frame_options  # imports pandas

        options = make_frame_options(train, y, options)
    request = Request.from_options(**options)
    data_dir = expand_path(data_dir or os.environ.get("REPRODUCE_DATA_DIR", "data"))
    store = Store(results_dir)
    plans = [_resume_stored_run(plan, store) for plan in plan_request(request, store, data_dir)]

    def print_message(text: str) -> None:
        if not quiet:
            print(text, file=sys.stderr, flush=True)

    queue = TaskQueue(plans, store, force=force, warn=print_message)
    messages = dict.fromkeys(message for plan in plans for message in plan.run.messages)
    for message in [*messages, *iter_cost_warnings(plans if queue.missing_tasks else [])]:
        print_message(message)
    result = RunResult(queue, request, dry_run=dry_run)
    if dry_run:
        return result
    tables = {plan.run: plan for plan in plans if plan.run.schema}
    with Dispatcher(queue, jobs, scheduler, [run.dataset for run in tables]) as dispatcher:
        with RunProgress(queue.make_batches(), quiet) as progress:
            queue.warn = progress.console.print  # This prints above the progress bar.
            dispatcher.execute_tasks(progress.record_batch)
        queue.warn = print_message
        result.runs = [
            _add_analysis(tables[run], request, dispatcher) if run in tables else run
            for run in result.runs
        ]
    return result


def _resume_stored_run(plan: Plan, store: Store) -> Plan:
    """Return `plan` with the positive class and the analysis of the run that it extends or repeats.

    Neither is in the run's id. The analysis stays attached until a new one has been stored.
    """
    if not (stored := store.find_run(plan.run)):
        return plan
    positive = plan.run.positive or stored.positive
    run = replace(plan.run, positive=positive, analysis_key=stored.analysis_key)
    return dataclasses.replace(plan, run=run)


def _add_analysis(plan: Plan, request: Request, dispatcher: Dispatcher) -> Run:
    """Return the run of `plan` with its analysis, which `dispatcher` computes for `request`.

    If the analysis fails unexpectedly, warn and return the run unchanged.
    """
    from reproduce.tabular.analysis.storing import store_analysis  # This imports NumPy.

    try:
        return store_analysis(plan, request, dispatcher)
    except ReproduceError:
        raise
    except Exception as error:
        dispatcher.queue.warn(
            f"Failed: the analysis of {plan.run.dataset}: {format_exception(error)}"
        )
        return plan.run
