"""Helpers that run the command line in subprocesses, each in a separate process group."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import reproduce
from reproduce.storage.store import Store

INJECTED_DIRECTORY = Path(__file__).with_name("injected")
TIMEOUT_SECONDS = 180  # only a hang reaches this
FAST_OPTIONS = "--reducers", "pca,lda", "--classifiers", "nn", "--dims", "1,2"
# Tests assert both the presence and the absence of these, so a rewording cannot go unnoticed.
DAMAGED_FILE_TEXT = " damaged"  # the space excludes a test's name in a path
TRACEBACK_TEXT = "Traceback"


def parse_computed_count(output):
    """Return the number of tasks that a successful `reproduce run` reports as computed."""
    [count] = re.findall(r"^Computed (\d+) tasks", output, re.MULTILINE)
    return int(count)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_SECONDS} seconds"
        time.sleep(0.005)
    return value


def write_dataset(path, n_features=4, seed=0):
    labels = np.arange(90) % 3
    X = np.random.RandomState(seed).normal(size=(90, n_features)) + np.eye(n_features)[labels]
    header = ",".join([*(f"x{k}" for k in range(n_features)), "kind"])
    np.savetxt(path, np.c_[X, labels], "%.4g", ",", header=header, comments="")


def get_unprivileged_prefix():
    """Return a command prefix under which file permissions apply to root too."""
    if os.geteuid():
        return []
    prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    if not shutil.which("setpriv") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("root ignores file permissions, and setpriv cannot change that here")
    return prefix


@contextmanager
def make_read_only(directory):
    subprocess.run(["chmod", "-R", "a-w", directory], check=True)
    try:
        yield
    finally:
        subprocess.run(["chmod", "-R", "u+w", directory], check=True)


class ProcessGroup:
    """A subprocess and its descendants, whose stdout and stderr go to `log_path`."""

    def __init__(self, command, log_path, **options):
        self.log_path = log_path
        with log_path.open("wb") as file:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=file, stderr=file, process_group=0, **options
            )
        self.pid = self.process.pid

    @property
    def output(self):
        return self.log_path.read_text()

    def wait_until(self, condition):
        def check_condition():
            has_exited = self.process.poll() is not None
            value = condition()
            assert value or not has_exited, (
                f"the process exited before the condition held:\n{self.output}"
            )
            return value

        return wait_until(check_condition)

    def list_processes(self):
        """List the group's running processes, orphans included."""
        processes = []
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getpgid(pid) == self.pid:
                    process = psutil.Process(pid)
                    processes += [process] if process.status() != psutil.STATUS_ZOMBIE else []
        return processes

    def wait_for_exit(self):
        """Return the exit code, once every process of the group has exited."""
        code = self.process.wait(TIMEOUT_SECONDS)
        wait_until(lambda: not self.list_processes())
        return code

    def assert_exit(self, code=0):
        """Wait for an exit with `code` and without a traceback, and return the output."""
        assert self.wait_for_exit() == code, self.output
        assert TRACEBACK_TEXT not in self.output, self.output
        return self.output

    def send_interrupt(self):
        """Send SIGINT to the group, as Ctrl-C does. A run that awaits a blocked task times out."""
        os.killpg(self.pid, signal.SIGINT)
        output = self.assert_exit(130)
        assert "Repeat the command to resume" in output.splitlines()[-1], output

    def kill_processes(self):
        if self.list_processes():
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()


class Workspace:
    """A working directory that contains rows.csv, and the processes started in it."""

    def __init__(self, directory):
        if os.name != "posix":
            pytest.skip("these tests signal process groups, which only POSIX has")
        self.directory, self.ipc_directory, self.process_groups = directory, directory / "ipc", []
        self.ipc_directory.mkdir()
        write_dataset(directory / "rows.csv")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("REPRODUCE_")}
        path = os.pathsep.join([str(INJECTED_DIRECTORY), str(Path(reproduce.__file__).parents[1])])
        self.env |= {"PYTHONPATH": path, "IPC_DIRECTORY": str(self.ipc_directory)}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process_group in self.process_groups:
            process_group.kill_processes()
        assert not self.read_log("blocked_addresses")

    def start_python(self, *arguments, prefix=(), cwd=None, max_file_size=None):
        def prepare_child():
            # A shell makes its background jobs ignore Ctrl-C, and pytest may be such a job.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            if max_file_size:
                import resource

                resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))

        command = [*prefix, sys.executable, *arguments]
        log_path = self.directory / f"{len(self.process_groups)}.log"
        process_group = ProcessGroup(
            command, log_path, cwd=cwd or self.directory, env=self.env, preexec_fn=prepare_child
        )
        self.process_groups.append(process_group)
        return process_group

    def start_run(self, *arguments, **options):
        data_options = "--train", "rows.csv", "--label", "kind"
        return self.start_python("-m", "reproduce", "run", *data_options, *arguments, **options)

    def render_table(self, *arguments):
        return self.start_python("-m", "reproduce", "table", *arguments).assert_exit()

    def load_configurations(self):
        """Return the latest run's configurations, by (reducer, dim, classifier)."""
        store = Store(self.directory / "results")
        results = (result for run in store.load_runs()[:1] for result in store.results(run))
        return {(result.reducer, result.dim, result.classifier): result for result in results}

    def list_statuses(self, reducer):
        items = sorted(self.load_configurations().items())
        return [configuration.status for key, configuration in items if key[0] == reducer]

    def read_records(self):
        """Return each record's bytes by key. Its timings change if it is recomputed."""
        paths = self.directory.glob("results/runs/records/*.json")
        return {path.stem: path.read_bytes() for path in paths}

    def read_log(self, name):
        path = self.ipc_directory / name
        return path.read_text().splitlines() if path.exists() else []

    def list_blocked_pids(self):
        """List the workers that have entered `fault_injectors.BlockingReducer.fit`."""
        paths = self.ipc_directory.glob("blocked-*")
        return [int(path.name.removeprefix("blocked-")) for path in paths]

    def unblock_workers(self):
        (self.ipc_directory / "unblock").touch()
