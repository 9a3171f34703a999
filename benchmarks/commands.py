"""Wall time and peak memory of `reproduce` commands, from an empty results directory."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import psutil
from sklearn.datasets import make_classification

from benchmarks.harness import Measurement, measure_workload, print_comparison, print_header

LETTER_ARGUMENTS = "run", "--dataset=letter", "--dims=1,2,3,4,6,8"


def _measure_resident_megabytes(parent: psutil.Process) -> float:
    try:
        processes = [parent, *parent.children(recursive=True)]
        return sum(process.memory_info().rss for process in processes) / 1e6
    except psutil.Error:  # a process exited after it was listed
        return 0


def _measure_command(*arguments: str, checkout: Path | None = None) -> Measurement:
    """Run `reproduce`, from `checkout` if there is one.

    Peak memory is the maximum of the sum over the process and its workers.
    """
    start_time, peak_megabytes = time.perf_counter(), 0.0
    command = [sys.executable, "-m", "reproduce", *arguments]
    env = os.environ | ({"PYTHONPATH": str(checkout)} if checkout else {})
    output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(command, cwd=checkout, env=env, **output)
    while process.poll() is None:
        peak_megabytes = max(peak_megabytes, _measure_resident_megabytes(process))
        time.sleep(min(0.25, 0.002 + (time.perf_counter() - start_time) / 100))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Measurement(time.perf_counter() - start_time, peak_megabytes, None)


def _measure_uncached_command(*arguments: str) -> Measurement:
    with tempfile.TemporaryDirectory() as results_dir:
        return _measure_command(*arguments, f"--results-dir={results_dir}")


def _print_row(title: str, measurement: Measurement, *extra_cells: str) -> None:
    cells = title, f"{measurement.seconds:.3g}", f"{measurement.megabytes:.0f}", *extra_cells
    print(f"| {' | '.join(cells)} |", flush=True)


def benchmark_commands() -> None:
    print("\n### Commands\n\n| command | s | peak MB |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        parallel_option = f"--results-dir={directory}/parallel"
        serial_option = f"--results-dir={directory}/serial"
        parallel = _measure_command(*LETTER_ARGUMENTS, "--jobs=2", parallel_option)
        _print_row("Letter, 2 workers", parallel)
        _print_row("Letter, cached", _measure_command(*LETTER_ARGUMENTS, parallel_option))
        _print_row("`table`", _measure_command("table", parallel_option))
        _print_row("`--help`", _measure_command("--help"))
        serial = _measure_command(*LETTER_ARGUMENTS, "--jobs=1", serial_option)
        _print_row("Letter, 1 worker", serial)
        table_command = [sys.executable, "-m", "reproduce", "table", "--format=csv"]
        parallel_csv = subprocess.check_output([*table_command, parallel_option])
        serial_csv = subprocess.check_output([*table_command, serial_option])
    for name in "mnist", "pcmac":
        measurement = _measure_uncached_command("run", f"--dataset={name}", "--jobs=2")
        _print_row(f"{name}, 2 workers", measurement)
    speedup = serial.seconds / parallel.seconds
    print(f"\nSpeedup with two workers: {speedup:.2f}. Equal tables: {parallel_csv == serial_csv}")


def _write_synthetic_table(path: Path, n_samples: int, n_features: int, n_classes: int) -> None:
    n_informative, n_redundant = (8, 2) if n_features < 100 else (60, 1000)
    X, y = make_classification(
        n_samples,
        n_features,
        n_informative=n_informative,
        n_redundant=n_redundant,
        n_classes=n_classes,
        class_sep=1.5,
        random_state=1,
    )
    pd.DataFrame(X).add_prefix("f").assign(kind=y).to_csv(path, index=False, float_format="%.6g")


def benchmark_table_shapes() -> None:
    print("\n### A default run on a table\n")
    print("| samples × features, classes | s | peak MB | files | MB stored |")
    print("|---|--:|--:|--:|--:|")
    for shape in (1000, 20, 2), (1000, 20, 10), (200, 20_000, 3), (20_000, 10, 4), (200_000, 10, 4):
        with tempfile.TemporaryDirectory() as directory:
            table_path, results_dir = Path(directory, "table.csv"), Path(directory, "results")
            _write_synthetic_table(table_path, *shape)
            measurement = _measure_command(
                "run", f"--train={table_path}", "--label=kind", f"--results-dir={results_dir}"
            )
            file_sizes = [path.stat().st_size for path in results_dir.rglob("*") if path.is_file()]
        title = "{:,} × {:,}, {}".format(*shape)
        _print_row(title, measurement, str(len(file_sizes)), f"{sum(file_sizes) / 1e6:.1f}")


def _compare_checkouts(title: str, checkouts: list[Path], *arguments: str) -> None:
    """Each checkout has its own results, in a directory named after `title`."""
    directories = [checkouts[1].parent / f"{title}-{index}" for index in range(len(checkouts))]
    measurements = (
        _measure_command(*arguments, f"--results-dir={directory}", checkout=checkout)
        for checkout, directory in zip(checkouts, directories, strict=True)
    )
    print_comparison(f"`{arguments[0]}`, {title}", *measurements)


def benchmark_against_revision(revision: str) -> None:
    print_header(f"Commands on two workers: revision {revision}")
    with tempfile.TemporaryDirectory() as directory:
        checkouts = [Path(__file__).parents[1], Path(directory, "checkout")]
        archive_path, table_path = Path(directory, "checkout.zip"), Path(directory, "table.csv")
        subprocess.check_call(["git", "archive", "-o", archive_path, revision], cwd=checkouts[0])
        shutil.unpack_archive(archive_path, checkouts[1])
        table_arguments = "run", f"--train={table_path}", "--label=kind", "--jobs=2"
        _write_synthetic_table(table_path, 100, 60, 3)
        for index, checkout in enumerate(checkouts):  # so that the loops are compiled
            results_option = f"--results-dir={directory}/compiled-{index}"
            _measure_command(*table_arguments, results_option, checkout=checkout)
        for shape in (100, 6000, 2), (200, 20_000, 3), (1000, 20, 2), (350, 34, 2):
            _write_synthetic_table(table_path, *shape)
            _compare_checkouts(title := "{:,} × {:,}".format(*shape), checkouts, *table_arguments)
        pd.read_csv(table_path, nrows=10).to_csv(new_path := f"{directory}/new.csv", index=False)
        _compare_checkouts(title, checkouts, "predict", new_path)
        _compare_checkouts("Letter", checkouts, *LETTER_ARGUMENTS, "--jobs=2")


def _prepare_baseline_script() -> Callable[[], None]:
    def run_script() -> None:
        subprocess.check_call([sys.executable, "-m", "benchmarks.baseline_script"])

    return run_script


def benchmark_end_to_end(timeout_factor: float | None) -> None:
    print_header("The Letter tables (PCA, LDA, IST) on two workers: a script on other libraries")
    ours = _measure_uncached_command(*LETTER_ARGUMENTS, "--reducers=pca,lda,ist", "--jobs=2")
    timeout = timeout_factor and timeout_factor * ours.seconds
    print_comparison("end to end", ours, measure_workload(_prepare_baseline_script, timeout))
