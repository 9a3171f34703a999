"""LVQ1 against R's class::olvq1 on Letter, and its fit time on high-dimensional data."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    TimedValue,
    measure_workload,
    print_comparison,
    print_header,
    print_total,
)
from benchmarks.inputs import Split, load_split
from reproduce import LVQ1


def run_olvq1(data: Split) -> TimedValue:
    """Return the time and the mean test error of R's class::olvq1."""
    with tempfile.TemporaryDirectory() as directory:
        train_path, test_path = Path(directory, "train.csv"), Path(directory, "test.csv")
        np.savetxt(train_path, np.column_stack([data.y, data.X]), delimiter=",")
        np.savetxt(test_path, np.column_stack([data.y_test, data.X_test]), delimiter=",")
        script_path = Path(__file__).with_name("olvq1.R")
        stdout = subprocess.check_output(["Rscript", script_path, train_path, test_path, "4000"])
        return TimedValue(*map(float, stdout.split()))


def _prepare_letter(is_ours: bool, dim: int) -> Callable[[], float | TimedValue]:
    data = load_split("letter", "pca", dim)

    def score_orderings() -> float:
        models = LVQ1(4000).fit_orderings(data.X, data.y, range(10))
        return float(np.mean([data.compute_error(model.predict(data.X_test)) for model in models]))

    return score_orderings if is_ours else partial(run_olvq1, data)


def benchmark_letter() -> None:
    print_header("LVQ1, 10 orderings on Letter: class::olvq1")
    pairs = []
    for dim in 2, 8, 16:
        ours = measure_workload(partial(_prepare_letter, True, dim))
        baseline = measure_workload(partial(_prepare_letter, False, dim))
        print_comparison(f"{dim} dimensions", ours, baseline)
        pairs.append((ours, baseline))
    print_total(pairs)


def _prepare_fashion() -> Callable[[], TimedValue]:
    data = load_split("fashion", n_samples=10_000)
    LVQ1().fit(data.X[:100], data.y[:100])  # loads the compiled code

    def time_fit() -> TimedValue:
        start_time = time.perf_counter()
        model = LVQ1(random_state=0).fit(data.X, data.y)
        seconds = time.perf_counter() - start_time
        return TimedValue(seconds, data.compute_error(model.predict(data.X_test)))

    return time_fit


def benchmark_fashion() -> None:
    seconds, megabytes, error = measure_workload(_prepare_fashion)
    print("\n### LVQ1().fit on 10,000 Fashion-MNIST samples\n")
    print("| s | peak MB | error |\n|--:|--:|--:|")
    print(f"| {seconds:.4g} | {megabytes:.0f} | {error:.4g} |", flush=True)
