"""Giving a finished run its analysis, which is computed only if the store lacks it."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from reproduce.experiment.planning.planner import Plan
from reproduce.experiment.selection import select_model
from reproduce.model_selection.task import compute_fingerprint
from reproduce.storage.records import Run
from reproduce.storage.store import Store
from reproduce.tabular.analysis.results import (
    find_analysis_record,
    list_selected_keys,
    load_candidates,
)

REVISION = 2  # increment it whenever an analysis's numbers change


def store_analysis(results_dir: Path, n_permutations: int | None, force: bool, plan: Plan) -> Run:
    """Analyze the run's selected model, and return the run with its `analysis_key`.

    If `n_permutations` is None, the value that the run's previous analysis was given applies.
    """
    store = Store(results_dir)
    if n_permutations is None and (previous := find_analysis_record(store, plan.run.analysis_key)):
        n_permutations = msgspec.convert(previous.description["permutations"], int | None)
    if not (candidates := load_candidates(store, plan.run)):
        return plan.run
    selection, reference = select_model(candidates), None
    # A signature omits features that are correlated with its own. They should not get 0 for that.
    # The simplest model serves, as it varies least where most features are noise.
    if any(result.max_features for result in selection.fold_best):
        unrestricted = (result for result in candidates if not result.max_features)
        reference = min(unrestricted, key=lambda result: result.complexity, default=None)
    results = [selection.best, *selection.fold_best, *filter(None, [reference])]
    if any(result.outdated or not result.repeats[0].fold_params for result in results):
        return plan.run  # today's code would not fit the models that were tested
    columns = (
        [column for column in plan.run.schema.columns if not column.is_feature]
        if plan.run.schema
        else []
    )
    description: dict[str, object] = {
        "analysis_revision": REVISION,
        "tasks": list_selected_keys(selection),
        "reference_task": reference and reference.repeats[0].score,
        "columns": compute_fingerprint([columns, plan.table_rows]),
        "permutations": n_permutations,
    }
    run = replace(plan.run, analysis_key=compute_fingerprint(description))
    assert run.analysis_key
    with store.mark_in_use():
        if force or not find_analysis_record(store, run.analysis_key):
            from reproduce.tabular.analysis.computation import compute_analysis  # imports sklearn

            analysis = compute_analysis(plan.load_dataset(), selection, reference, n_permutations)
            store.save_record(analysis.to_record(run.analysis_key, description), overwrite=True)
        store.save_analysis_key(run)
    return run
