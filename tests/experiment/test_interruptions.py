"""Ctrl-C, SIGKILL, dead workers and failing tasks, with real processes."""

import json
import os
import random
import signal
import time

import pytest
from processes import (
    DAMAGED_FILE_TEXT,
    FAST_OPTIONS,
    Workspace,
    parse_computed_count,
    write_dataset,
)

pytestmark = pytest.mark.slow

BLOCKING_OPTIONS = (
    "--reducers",
    "pca,fault_injectors:BlockingReducer",
    "--classifiers",
    "nn",
    "--dims",
    "1",
)


@pytest.fixture
def workspace(tmp_path):
    with Workspace(tmp_path) as workspace:
        yield workspace


@pytest.mark.parametrize("jobs", [1, 2])
def test_sigint_terminates_busy_workers(workspace, cli, jobs):
    cli("run", "--train", "rows.csv", "--label", "kind", *FAST_OPTIONS)
    run = workspace.start_run(*BLOCKING_OPTIONS, "--jobs", jobs)
    run.wait_until(workspace.list_blocked_pids)
    records_before = workspace.read_records()
    run.send_interrupt()
    assert records_before
    assert records_before.items() <= workspace.read_records().items()


@pytest.mark.parametrize("n_processes", [2, 4, 5])
def test_sigint_during_worker_startup_exits_cleanly(workspace, n_processes):
    """The driver is followed by two resource trackers, and then by the workers."""
    run = workspace.start_run(*BLOCKING_OPTIONS, "--jobs", 2)
    run.wait_until(lambda: len(run.list_processes()) >= n_processes)
    run.send_interrupt()
    assert len(run.output.splitlines()) <= 2


def test_sigint_waits_for_background_threads(workspace):
    """Exiting before joblib's cleanup thread finishes causes a leaked semaphore warning."""
    program = (
        "import atexit, threading, time; from reproduce.cli import main;"
        "run = threading.Thread.run;"
        "threading.Thread.run = lambda self: (run(self), time.sleep(0.1));"
        "atexit.register(lambda: threading.active_count() > 1 and print('threads still alive'));"
        "main()"
    )
    run = workspace.start_python(
        "-c", program, "run", "--train", "rows.csv", "--label", "kind", *BLOCKING_OPTIONS
    )
    run.wait_until(workspace.list_blocked_pids)
    run.send_interrupt()


def test_killed_run_keeps_finished_results_and_leaves_no_worker(workspace):
    run = workspace.start_run(*BLOCKING_OPTIONS, "--jobs", 2)
    run.wait_until(
        lambda: workspace.list_blocked_pids() and workspace.list_statuses("pca") == ["done"]
    )
    os.kill(run.pid, signal.SIGKILL)
    run.assert_exit(-signal.SIGKILL)
    assert workspace.list_statuses("fault_injectors:BlockingReducer") == ["pending"]
    assert (
        f"{workspace.load_configurations()['pca', 1, 'nn'].error:.2f}" in workspace.render_table()
    )


def test_repeated_sigkill_loses_no_finished_task(workspace):
    write_dataset(workspace.directory / "rows.csv", n_features=20)
    dims = ",".join(map(str, range(1, 21)))
    options = "--reducers", "pca,lda,pls", "--classifiers", "linear-svm,nn", "--dims", dims
    reference_run = workspace.start_run(*options, "--jobs", 2, "--results-dir", "reference")
    rng, finished_records = random.Random(0), {}
    for attempt in range(8):
        run = workspace.start_run(*options, "--jobs", 1)
        if attempt % 2:
            target_count = len(finished_records) + rng.randint(1, 6)
            run.wait_until(
                lambda target_count=target_count: len(workspace.read_records()) >= target_count
            )
        time.sleep(rng.uniform(0, 0.01 if attempt % 2 else 1))
        rng.choice([os.kill, os.killpg])(run.pid, signal.SIGKILL)
        run.wait_for_exit()  # a worker outlives its driver briefly, and may store one more task
        assert DAMAGED_FILE_TEXT not in run.output
        assert finished_records.items() <= workspace.read_records().items()
        finished_records = workspace.read_records()
    output = workspace.start_run(*options, "--jobs", 1).assert_exit()
    assert finished_records.items() <= workspace.read_records().items()
    new_records = [
        text for key, text in workspace.read_records().items() if key not in finished_records
    ]
    assert parse_computed_count(output) == sum(
        bool(json.loads(text)["outcome"]) for text in new_records
    )
    reference_run.assert_exit()
    assert workspace.render_table() == workspace.render_table("--results-dir", "reference")


def test_task_is_retried_after_its_worker_is_killed(workspace):
    run = workspace.start_run(*BLOCKING_OPTIONS, "--jobs", 2)
    [worker_pid] = run.wait_until(workspace.list_blocked_pids)
    os.kill(worker_pid, signal.SIGKILL)
    workspace.unblock_workers()
    assert "Trying again" in run.assert_exit()
    assert {result.status for result in workspace.load_configurations().values()} == {"done"}


def test_worker_crash_keeps_the_finished_tasks_of_its_batch(workspace):
    run = workspace.start_run(
        *BLOCKING_OPTIONS,
        "--reducers",
        "pca",
        "--classifiers",
        "nn,fault_injectors:CrashingClassifier",
        "--jobs",
        1,
    )
    run.wait_until(lambda: workspace.read_log("crashes"))
    records_before = workspace.read_records()
    run.assert_exit(1)
    assert workspace.load_configurations()["pca", 1, "nn"].status == "done"
    assert len(records_before) >= 3 and records_before.items() <= workspace.read_records().items()


def test_task_that_always_crashes_fails_in_isolation(workspace):
    reducer = "fault_injectors:CrashingReducer"
    output = workspace.start_run(
        *FAST_OPTIONS, "--reducers", f"pca,{reducer}", "--jobs", 2
    ).assert_exit(1)
    assert "1 of" in output.splitlines()[-1]
    assert workspace.list_statuses(reducer) == ["failed", "done"]
    assert workspace.list_statuses("pca") == ["done", "done"]
    assert workspace.load_configurations()[reducer, 1, "nn"].reason == "its worker died"


def test_failing_task_is_reported_and_not_stored(workspace):
    reducer = "fault_injectors:RaisingReducer"
    output = workspace.start_run(
        *FAST_OPTIONS, "--reducers", f"pca,{reducer}", "--jobs", 1
    ).assert_exit(1)
    assert output.count("ArithmeticError: n_components=1 is invalid") == 1
    assert workspace.list_statuses(reducer) == ["failed", "done"]
    assert workspace.list_statuses("pca") == ["done", "done"]
    records = workspace.read_records().values()
    assert sum(b"RaisingReducer" in record for record in records) == 1  # at dim 2
    assert "failed" in workspace.render_table()
