"""Local worker processes: concurrency, thread limits and restricted environments."""

import json
import shutil
import time
from pathlib import Path

import pytest
from processes import (
    FAST_OPTIONS,
    INJECTED_DIRECTORY,
    TRACEBACK_TEXT,
    Workspace,
    get_unprivileged_prefix,
    make_read_only,
)

import reproduce

pytestmark = pytest.mark.slow

NUMBA_OPTIONS = "--reducers", "pca", "--classifiers", "lvq", "--dims", "1,2,3"


@pytest.fixture
def workspace(tmp_path):
    with Workspace(tmp_path) as workspace:
        yield workspace


def test_two_workers_run_concurrently_and_receive_the_data_once(workspace):
    blocking_options = (
        "--reducers",
        "fault_injectors:BlockingReducer",
        "--classifiers",
        "linear-svm",
    )
    run = workspace.start_run(*FAST_OPTIONS, *blocking_options, "--jobs", 2)
    run.wait_until(lambda: len(workspace.list_blocked_pids()) == 2)
    workspace.unblock_workers()
    run.assert_exit()
    assert sorted(map(int, workspace.read_log("dataset_receivers"))) == sorted(
        workspace.list_blocked_pids()
    )


def test_workers_share_a_cold_kernel_cache_and_ignore_exported_thread_counts(workspace):
    cache_directory = workspace.directory / "kernels"
    workspace.env |= {
        "NUMBA_CACHE_DIR": str(cache_directory),
        "OMP_NUM_THREADS": "16",
        "NUMBA_NUM_THREADS": "16",
    }
    workspace.start_run(
        *NUMBA_OPTIONS, "--reducers", "pca,fault_injectors:ThreadCountProbe", "--jobs", 3
    ).assert_exit()
    assert list(cache_directory.rglob("*.nbi"))
    thread_counts = json.loads(*workspace.read_log("probe-1"))
    assert thread_counts == {"library_threads": 1, "numba_threads": "1", "joblib_jobs": 2}
    cold_cache_table = workspace.render_table()
    workspace.start_run(*NUMBA_OPTIONS, "--jobs", 1, "--force").assert_exit()
    assert workspace.render_table() == cold_cache_table


def test_run_succeeds_with_a_read_only_install_and_home(workspace):
    prefix, site_directory = get_unprivileged_prefix(), workspace.directory / "site"
    source = Path(reproduce.__file__).parent
    shutil.copytree(
        source, site_directory / "reproduce", ignore=shutil.ignore_patterns("__pycache__")
    )
    workspace.env = {k: v for k, v in workspace.env.items() if not k.startswith(("XDG_", "NUMBA_"))}
    workspace.env |= {
        "HOME": str(site_directory),
        "PYTHONPATH": f"{site_directory}:{INJECTED_DIRECTORY}",
    }
    with make_read_only(site_directory):
        workspace.start_run(*NUMBA_OPTIONS, "--jobs", 1, prefix=prefix).assert_exit()
        module_path = workspace.start_python(
            "-c", "import reproduce; print(reproduce.__file__)"
        ).assert_exit()
    assert module_path.startswith(str(site_directory))
    assert not list(site_directory.rglob("*.nbi"))
    assert workspace.list_statuses("pca") == ["done"] * 3


def test_one_job_runs_tasks_sequentially(workspace):
    run = workspace.start_run(
        *FAST_OPTIONS, "--reducers", "fault_injectors:BlockingReducer", "--jobs", 1
    )
    [worker_pid] = run.wait_until(workspace.list_blocked_pids)
    assert worker_pid != run.pid
    time.sleep(3)
    assert workspace.list_blocked_pids() == [worker_pid]
    workspace.unblock_workers()
    run.assert_exit()


def test_shell_completion_lists_datasets(workspace):
    completion_env = {"COMP_WORDS": "reproduce run --dataset l", "COMP_CWORD": "3"}
    workspace.env |= completion_env | {"_REPRODUCE_COMPLETE": "bash_complete"}
    assert workspace.start_python("-m", "reproduce").assert_exit().split() == [
        "plain,letter",
        "plain,landsat",
    ]


def test_run_succeeds_with_joblib_multiprocessing_disabled(workspace):
    workspace.start_run(*FAST_OPTIONS, "--results-dir", "multiprocess").assert_exit()
    workspace.env["JOBLIB_MULTIPROCESSING"] = "0"
    category = Warning.__name__  # the suffix of every built-in warning category
    assert (
        category
        in workspace.start_python("-c", "import warnings; warnings.warn('control')").assert_exit()
    )
    assert category not in workspace.start_run(*FAST_OPTIONS).assert_exit()
    assert workspace.render_table() == workspace.render_table("--results-dir", "multiprocess")


def test_nan_parameter_is_passed_to_the_estimator(workspace):
    kpca = "sklearn.decomposition:KernelPCA"
    output = workspace.start_run(
        *FAST_OPTIONS, "--reducers", kpca, "--set", f"{kpca}.gamma=nan"
    ).assert_exit(1)
    assert "'gamma' parameter" in output


def test_exceptions_in_background_threads_are_printed(workspace):
    program = (
        "import sys, threading; from reproduce.cli import main;"
        "from reproduce.api.progress import RunProgress;"
        "fail = lambda: {}['lost'];"
        "RunProgress.record_batch = lambda *_: threading.Thread(target=fail).start();"
        "main()"
    )
    run = workspace.start_python(
        "-c", program, "run", "--train", "rows.csv", "--label", "kind", *FAST_OPTIONS
    )
    assert run.wait_for_exit() == 0 and "KeyError: 'lost'" in run.output
    assert TRACEBACK_TEXT in run.output
