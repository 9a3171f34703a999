"""A real Dask scheduler and its workers, all on loopback, each in a separate directory."""

import json
import re
import socket
import tempfile

import pytest
from processes import FAST_OPTIONS, Workspace

from reproduce.storage.store import Store

pytest.importorskip("distributed")
pytestmark = pytest.mark.slow

LOOPBACK_OPTIONS = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
BLOCKING_OPTIONS = (
    *FAST_OPTIONS,
    "--reducers",
    "pca,fault_injectors:BlockingReducer",
    "--classifiers",
    "nn,linear-svm",
)


@pytest.fixture
def workspace(tmp_path):
    with Workspace(tmp_path) as workspace:
        yield workspace


class Cluster:
    def __init__(self, workspace, **env_vars):
        self.workspace = workspace
        workspace.env |= env_vars
        self.scheduler = self._start_process("-m", "distributed.cli.dask_scheduler", "--port", 0)
        pattern = re.compile(r"Scheduler at:\s+(tcp://127.0.0.1:\d+)\n")
        self.address = self.scheduler.wait_until(lambda: pattern.search(self.scheduler.output))[1]

    def _start_process(self, *arguments):
        directory = tempfile.mkdtemp(dir=self.workspace.directory)
        self.workspace.env["DASK_TEMPORARY_DIRECTORY"] = directory
        return self.workspace.start_python(*arguments, *LOOPBACK_OPTIONS, cwd=directory)

    def add_worker(self, *options, program=("-m", "distributed.cli.dask_worker")):
        return self._start_process(*program, self.address, "--nthreads", 1, *options)

    def start_run(self, *arguments):
        return self.workspace.start_run(*arguments, "--scheduler", self.address)


def test_cluster_table_equals_local_table_after_a_worker_is_killed(workspace):
    cluster = Cluster(workspace)
    run = cluster.start_run(*BLOCKING_OPTIONS)
    run.wait_until(lambda: "Waiting for workers" in run.output)
    workers = [cluster.add_worker("--no-nanny") for _ in range(2)]
    run.wait_until(lambda: len(workspace.list_blocked_pids()) == 2)
    workers[0].kill_processes()
    workspace.unblock_workers()
    run.assert_exit()
    receiver_pids = sorted(map(int, workspace.read_log("dataset_receivers")))
    assert receiver_pids == sorted(worker.pid for worker in workers)
    assert len(list(workspace.directory.rglob("records"))) == 1
    workspace.start_run(*BLOCKING_OPTIONS, "--jobs", 1, "--results-dir", "local").assert_exit()
    assert workspace.render_table() == workspace.render_table("--results-dir", "local")


def test_crashing_task_fails_in_isolation_and_restarted_workers_receive_the_data(workspace):
    cluster = Cluster(
        workspace, DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES="0", OMP_NUM_THREADS="16"
    )
    cluster.add_worker("--nanny")
    cluster.start_run(
        *FAST_OPTIONS,
        "--reducers",
        "fault_injectors:CrashingReducer,fault_injectors:ThreadCountProbe",
    ).assert_exit(1)
    assert workspace.list_statuses("fault_injectors:CrashingReducer") == ["failed", "done"]
    assert workspace.list_statuses("fault_injectors:ThreadCountProbe") == ["done", "done"]
    thread_counts = json.loads(*workspace.read_log("probe-1"))
    assert (thread_counts["library_threads"], thread_counts["joblib_jobs"]) == (1, 2)


def test_sigint_and_scheduler_loss_exit_cleanly(workspace):
    cluster = Cluster(workspace)
    cluster.add_worker("--no-nanny")
    cluster.start_run(*FAST_OPTIONS).assert_exit()
    finished_records = workspace.read_records()
    run = cluster.start_run(*BLOCKING_OPTIONS)
    run.wait_until(workspace.list_blocked_pids)
    run.send_interrupt()
    started = Store(workspace.directory / "results").load_runs()[0].started
    run = cluster.start_run(*BLOCKING_OPTIONS)
    run.wait_until(lambda: Store(workspace.directory / "results").load_runs()[0].started != started)
    cluster.scheduler.kill_processes()
    assert (
        run.assert_exit(1).splitlines()[-1].startswith(f"Error: the cluster at {cluster.address}")
    )
    assert finished_records and finished_records.items() <= workspace.read_records().items()


def test_worker_with_a_different_revision_fails_that_methods_tasks(workspace):
    program = (
        "from reproduce.methods.registry import METHODS;"
        "from dataclasses import replace;"
        "METHODS['pca'] = replace(METHODS['pca'], revision=0);"
        "from distributed.cli.dask_worker import main; main()"
    )
    cluster = Cluster(workspace)
    cluster.add_worker("--no-nanny", program=("-c", program))
    assert "another release" in cluster.start_run(*FAST_OPTIONS).assert_exit(1)
    assert workspace.list_statuses("pca") == ["failed", "failed"]
    assert workspace.list_statuses("lda") == ["done", "done"]


def test_unreachable_scheduler_gives_a_one_line_error(workspace):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed_socket.getsockname()[1]}"
        [line] = (
            workspace.start_run(*FAST_OPTIONS, "--scheduler", address).assert_exit(1).splitlines()
        )
    assert line.startswith(f"Error: cannot reach a Dask scheduler at '{address}'")
    assert not (workspace.directory / "results").exists()


@pytest.mark.parametrize("address", ["127.0.0.1", "nope://127.0.0.1:1"])
def test_malformed_address_gives_a_one_line_error(workspace, address):
    [line] = workspace.start_run(*FAST_OPTIONS, "--scheduler", address).assert_exit(1).splitlines()
    assert "such as tcp://HOST:8786" in line
