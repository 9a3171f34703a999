"""The results directory: reuse, concurrent access, damaged files and format versions."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from processes import (
    DAMAGED_FILE_TEXT,
    FAST_OPTIONS,
    Workspace,
    get_unprivileged_prefix,
    make_read_only,
    parse_computed_count,
    write_dataset,
)

from reproduce.experiment.running import dispatch
from reproduce.experiment.running.local import SerialExecutor
from reproduce.methods.registry import METHODS
from reproduce.storage.records import Provenance, Record
from reproduce.storage.store import FORMAT, Store

RUN_ROWS = "run", "--train", "rows.csv", "--label", "kind"
GRID_OPTIONS = "--reducers", "pca,lda", "--classifiers", "nn,linear-svm", "--dims", "1,2"


@pytest.fixture(scope="module")
def reference_workspace(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("reference")) as workspace:
        workspace.start_run(*GRID_OPTIONS, "--jobs", 1).assert_exit()
        yield workspace


@pytest.fixture
def workspace(reference_workspace, tmp_path):
    """A workspace that contains a copy of the reference run."""
    shutil.copytree(reference_workspace.directory / "results", tmp_path / "results")
    with Workspace(tmp_path) as workspace:
        yield workspace


def list_planned_tasks(cli, *options):
    """Return the dry run's lines for the missing tasks, and those for the stored tasks."""
    lines = cli(*RUN_ROWS, *GRID_OPTIONS, *options, "--dry-run").stdout.splitlines()
    return ([line for line in lines if line.startswith(prefix)] for prefix in ("compute", "stored"))


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:40])


def test_repeated_run_computes_nothing(workspace, cli):
    reordered = "--dims", "2,1", "--classifiers", "linear-svm,nn", "--reducers", "lda,pca"
    before = workspace.read_records()
    assert parse_computed_count(cli(*RUN_ROWS, *reordered, "--jobs", 2).stderr) == 0
    assert workspace.read_records() == before


def test_repeated_run_on_built_in_data_imports_no_numerical_library(workspace, cli):
    command = "run", "--dataset", "landsat", "--reducers", "pca", "--classifiers", "nn", "--dims", 1
    cli(*command)
    output = workspace.start_python("-X", "importtime", "-m", "reproduce", *command).assert_exit()
    assert parse_computed_count(output) == 0
    imported = {line.split()[-1] for line in output.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "sklearn", "numba", "joblib"}


def test_dry_run_lists_tasks_and_writes_nothing(workspace, cli):
    missing, stored = list_planned_tasks(cli, "--dims", "1,2,3", "--reducers", "pca")
    new_param = "n_components=3"
    assert missing and all(f"pca({new_param})" in line for line in missing)
    assert stored and not any(new_param in line for line in stored)
    assert workspace.list_statuses("pca") == ["done"] * 4
    list_planned_tasks(cli, "--results-dir", "elsewhere")
    assert not (workspace.directory / "elsewhere").exists()


@pytest.mark.parametrize("change", [["--seed", 1], ["--no-scale"], ["--force"]])
def test_changed_option_invalidates_every_task(workspace, cli, change):
    missing, stored = list_planned_tasks(cli, *change)
    assert missing and not stored


def test_changed_data_under_the_same_name_invalidates_every_task(workspace, cli):
    write_dataset(workspace.directory / "rows.csv", seed=1)
    missing, stored = list_planned_tasks(cli)
    assert missing and not stored


def test_new_revision_invalidates_only_dependent_tasks(workspace, cli, monkeypatch):
    monkeypatch.setitem(METHODS, "pca", replace(METHODS["pca"], revision=99))
    missing, stored = list_planned_tasks(cli)
    revised_step = "pca("
    assert missing and all(revised_step in line for line in missing)
    assert stored and not any(revised_step in line for line in stored)


@pytest.mark.parametrize("change", [["--seed", 1], ["--set", "linear-svm.C=3"], ["--dims", 3]])
def test_aborted_run_keeps_earlier_results_visible(workspace, cli, monkeypatch, change):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    before = {key: result.error for key, result in workspace.load_configurations().items()}
    monkeypatch.setattr(dispatch, "_run_with_retries", raise_interrupt)
    cli(*RUN_ROWS, *GRID_OPTIONS, *change, code=130)
    assert {
        k: result.error
        for k, result in workspace.load_configurations().items()
        if result.status == "done"
    } == before
    assert f"{before['lda', 2, 'nn']:.2f}" in cli("table").stdout


def test_stored_reducer_is_reused_by_later_classifiers(cli, monkeypatch):
    command = "run", "--dataset", "landsat", "--reducers", "pca", "--dims", 2
    cli(*command, "--classifiers", "nn")
    monkeypatch.setattr("reproduce.reducers.linear.PCA.fit", None)
    cli(*command, "--classifiers", "lvq", "--set", "lvq.n_prototypes=20")
    assert "Failed" in cli(*command, "--classifiers", "nn", "--force", code=1).stderr


def test_timed_tasks_run_exclusively(cli, small_csv, monkeypatch):
    groups, run_batches = [], SerialExecutor.run_batches
    monkeypatch.setattr(SerialExecutor, "max_attempts", 3)
    monkeypatch.setattr(
        SerialExecutor,
        "run_batches",
        lambda self, batches: groups.append(batches) or run_batches(self, batches),
    )
    Path("timed.toml").write_text("""
        title = "Timed"
        datasets.trees = { train = "trees.csv", label = "kind" }
        blocks = [{ reducers = ["pca"], classifiers = ["nn"], dims = [1, 2] }]
        studies.a.title = "A"
        studies.a.blocks = [{ datasets = ["trees"], reducers = ["pca"], timed = true }]
        studies.b = { title = "B", blocks = [{ datasets = ["trees"], reducers = ["pca"] }] }
    """)
    cli("run", "--experiment", "timed.toml", "--study", "all")
    assert [[batch.timed for batch in group] for group in groups if group] == [
        [False, False],
        [True],
        [True],
    ]


@pytest.mark.slow
def test_interrupted_forced_run_keeps_the_table(workspace, reference_workspace):
    before = workspace.read_records()
    run = workspace.start_run(
        *GRID_OPTIONS,
        "--force",
        "--reducers",
        "pca,lda,fault_injectors:BlockingReducer",
        "--dims",
        1,
        "--jobs",
        2,
    )
    run.wait_until(
        lambda: (
            workspace.list_blocked_pids() and not before.items() <= workspace.read_records().items()
        )
    )
    run.send_interrupt()
    for key, result in reference_workspace.load_configurations().items():
        assert workspace.load_configurations()[key].error == result.error


@pytest.mark.slow
def test_concurrent_runs_give_the_same_table_as_one(workspace, reference_workspace):
    shutil.rmtree(workspace.directory / "results")
    runs = [
        workspace.start_run(*GRID_OPTIONS, "--jobs", 2),
        workspace.start_run(*GRID_OPTIONS, "--jobs", 1, "--force"),
    ]
    assert not any(DAMAGED_FILE_TEXT in run.assert_exit() for run in runs)
    assert workspace.render_table() == reference_workspace.render_table()
    assert parse_computed_count(workspace.start_run(*GRID_OPTIONS).assert_exit()) == 0


def test_concurrent_record_writes_are_atomic(tmp_path):
    def make_record(writer):
        provenance = Provenance(versions={}, platform="", created="")
        return Record(
            key="key", description={"by": writer}, provenance=provenance, npz=bytes([writer])
        )

    def write_and_read(writer):
        store = Store(tmp_path)
        for _ in range(50):
            store.save_record(make_record(writer), overwrite=True)
            store.load_record("key")

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(write_and_read, range(4)))
    store = Store(tmp_path)
    store.save_record(make_record(9))
    assert store.load_record("key") in map(make_record, range(4))


@pytest.mark.slow
def test_full_disk_stops_the_run_and_keeps_the_store_intact(workspace, reference_workspace):
    workspace.env["PYTHONDONTWRITEBYTECODE"] = "1"  # some Pythons would keep a truncated .pyc
    output = workspace.start_run(
        *GRID_OPTIONS, "--force", "--jobs", 1, max_file_size=700
    ).assert_exit(1)
    assert output.splitlines()[-1].startswith("Error: cannot write")
    assert "Free some space" in output
    assert not list(workspace.directory.rglob("*.tmp"))
    assert (
        parse_computed_count(workspace.start_run(*GRID_OPTIONS).assert_exit().splitlines()[0]) == 0
    )
    assert workspace.render_table() == reference_workspace.render_table()


@pytest.mark.slow
def test_read_only_store_allows_table_and_rejects_run(workspace, reference_workspace):
    prefix = get_unprivileged_prefix()
    with make_read_only(workspace.directory / "results"):
        [line] = (
            workspace.start_run(*FAST_OPTIONS, "--seed", 1, prefix=prefix)
            .assert_exit(1)
            .splitlines()
        )
        table = workspace.start_python("-m", "reproduce", "table", prefix=prefix).assert_exit()
    assert "cannot write" in line and "Choose a writable directory" in line
    assert table == reference_workspace.render_table()


@pytest.mark.slow
def test_only_damaged_records_are_recomputed(workspace, reference_workspace):
    store, before = Store(workspace.directory / "results"), workspace.read_records()
    pca, lda = (
        workspace.load_configurations()[name, 2, "nn"].repeats[0] for name in ("pca", "lda")
    )
    truncate_file(store.get_record_path(pca.score))
    truncate_file(store.get_record_path(pca.transformer_keys[-1]).with_suffix(".npz"))
    store.get_record_path(lda.score).write_text('{"format": 2}')
    output = workspace.start_run(*GRID_OPTIONS, "--jobs", 1).assert_exit()
    assert output.count(DAMAGED_FILE_TEXT) == 3
    changed = {key for key, record in workspace.read_records().items() if record != before[key]}
    assert changed == {pca.score, pca.transformer_keys[-1], lda.score}
    assert workspace.render_table() == reference_workspace.render_table()


def test_damaged_configuration_file_is_skipped_and_rebuilt(workspace, cli):
    complete_table = cli("table", "--format", "csv").stdout
    path = next(workspace.directory.glob("results/runs/tables/*/cells/*.json"))
    truncate_file(path)
    result = cli("table", "--format", "csv")
    [line] = result.stderr.splitlines()
    assert line.count(path.name) == 1 and DAMAGED_FILE_TEXT in line
    assert len(result.stdout.splitlines()) == len(complete_table.splitlines()) - 1
    assert parse_computed_count(cli(*RUN_ROWS, *GRID_OPTIONS).stderr) == 0
    assert cli("table", "--format", "csv").stdout == complete_table


def test_damaged_run_file_is_reported_and_rebuilt(workspace, cli):
    complete_table = cli("table").stdout
    truncate_file(next(workspace.directory.glob("results/runs/tables/*/run.json")))
    [line] = cli("table", code=1).stderr.splitlines()
    assert "run.json" in line and DAMAGED_FILE_TEXT in line
    assert parse_computed_count(cli(*RUN_ROWS, *GRID_OPTIONS).stderr) == 0
    assert cli("table").stdout == complete_table


def test_newer_format_is_rejected_and_not_modified(workspace, cli):
    path = next(workspace.directory.glob("results/runs/records/*.json"))
    path.write_text(newer := json.dumps({"format": FORMAT + 1}))
    assert "Upgrade reproduce" in cli(*RUN_ROWS, *GRID_OPTIONS, code=1).stderr
    assert path.read_text() == newer
