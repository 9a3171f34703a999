"""Storing a finished run's analysis, which is computed only if the store lacks it."""

from functools import partial

import msgspec
from msgspec.structs import replace

from reproduce.experiment.planning.planner import Plan, Planner
from reproduce.experiment.request import Request
from reproduce.experiment.running.dispatch import Dispatcher
from reproduce.model_selection.task import compute_fingerprint
from reproduce.results.selection import select_model
from reproduce.storage.records import Run
from reproduce.tabular.analysis.computation import compute_analysis
from reproduce.tabular.analysis.results import (
    REVISION,
    find_analysis_record,
    list_selected_keys,
    load_candidates,
)


def store_analysis(plan: Plan, request: Request, dispatcher: Dispatcher) -> Run:
    """Analyze the selected model of `plan`, and return its run with the `analysis_key` set.

    If `request` gives no number of permutations, that of the run's previous analysis applies.
    """
    store, n_permutations = dispatcher.queue.store, request.permutations
    if n_permutations is None and (previous := find_analysis_record(store, plan.run.analysis_key)):
        n_permutations = msgspec.convert(previous.description["permutations"], int | None)
    if not (candidates := load_candidates(store, plan.run)):
        return plan.run
    selection, planner = select_model(candidates), Planner(plan, request)
    # An earlier command may have added a selected result, so this command's plan may lack its task.
    selected = {selection.best, *selection.fold_best}
    tasks = {result: task for result in selected if (task := planner.find_task(result))}
    if len(tasks) < len(selected):
        return plan.run  # The code has changed, so a refit would differ from the tested models.
    columns = (
        [column for column in plan.run.schema.columns if not column.is_feature]
        if plan.run.schema
        else []
    )
    description: dict[str, object] = {
        "analysis_revision": REVISION,
        "tasks": list_selected_keys(selection),
        "columns": compute_fingerprint([columns, plan.table_rows]),
        "permutations": n_permutations,
    }
    run = replace(plan.run, analysis_key=compute_fingerprint(description))
    assert run.analysis_key
    with store.mark_in_use():
        if dispatcher.queue.force or not find_analysis_record(store, run.analysis_key):
            call = partial(dispatcher.call_functions, dataset=run.dataset)
            analysis = compute_analysis(plan.load_dataset(), selection, tasks, n_permutations, call)
            store.save_record(analysis.to_record(run.analysis_key, description), overwrite=True)
        store.save_analysis_key(run)
    return run
