"""Time each workload in a separate process, and print comparisons as Markdown tables."""

import multiprocessing
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

# Prepares the input, untimed, and returns the workload, which returns its error in % or its loss.
Setup = Callable[[], Callable[[], Any]]


class Measurement(NamedTuple):
    seconds: float
    megabytes: float | None
    value: Any  # what the workload returned, or None after a timeout


class TimedValue(NamedTuple):
    """The return value of a workload that measures its own duration."""

    seconds: float
    value: Any


def _run_workload(setup: Setup, pipe: Connection) -> None:
    os.setpgrp()
    workload, repeats = setup(), list[TimedValue]()
    loop_start_time = time.perf_counter()
    # A short workload is repeated and its minimum time kept, which excludes loading compiled code.
    while len(repeats) < 200 and time.perf_counter() - loop_start_time < 1.5:
        start_time = time.perf_counter()
        value = workload()
        seconds = time.perf_counter() - start_time
        repeats.append(value if isinstance(value, TimedValue) else TimedValue(seconds, value))
    scopes = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    max_rss = max(resource.getrusage(scope).ru_maxrss for scope in scopes)
    megabytes = max_rss / (1e6 if sys.platform == "darwin" else 1e3)
    fastest = min(repeats, key=lambda repeat: repeat.seconds)
    pipe.send(Measurement(fastest.seconds, megabytes, fastest.value))


def measure_fastest(*setups: Setup, timeout: float | None = None) -> tuple[int, Measurement]:
    """Run workloads concurrently, and return the index and measurement of the first to finish."""
    # On Linux, a spawned process would inherit this one's peak memory as its own.
    context = multiprocessing.get_context("forkserver")
    readers, processes = [], []
    for setup in setups:
        reader, writer = context.Pipe(duplex=False)
        processes.append(context.Process(target=_run_workload, args=(setup, writer)))
        processes[-1].start()
        writer.close()
        readers.append(reader)
    try:
        ready_readers = wait(readers, timeout)
        if not ready_readers:
            return 0, Measurement(timeout or 0, None, None)
        index = readers.index(ready_readers[0])
        return index, readers[index].recv()
    finally:
        for process in processes:
            if process.pid and process.is_alive():
                try:
                    os.killpg(process.pid, signal.SIGKILL)
                except ProcessLookupError:  # it has not yet created its process group
                    process.kill()
            process.join()


def measure_workload(setup: Setup, timeout: float | None = None) -> Measurement:
    return measure_fastest(setup, timeout=timeout)[1]


def print_header(title: str, first: str = "ours", second: str = "baseline") -> None:
    print(f"\n### {title}\n")
    print(f"| workload | {first}, s | {second}, s | ratio | peak MB | error or loss |")
    print("|---|--:|--:|--:|--:|--:|", flush=True)


def _format_pair(values: tuple[Any, Any], format_spec: str) -> str:
    return " / ".join("–" if value is None else format(value, format_spec) for value in values)


def print_comparison(title: str, ours: Measurement, baseline: Measurement) -> float:
    """Print one table row, and return the ratio of the baseline's time to ours."""
    ratio = baseline.seconds / ours.seconds
    timed_out = baseline.megabytes is None and baseline.value is None and ours.megabytes
    prefix = "> " if timed_out else ""
    memory = _format_pair((ours.megabytes, baseline.megabytes), ".0f")
    values = _format_pair((ours.value, baseline.value), ".4g")
    print(
        f"| {title} | {ours.seconds:.4g} | {prefix}{baseline.seconds:.4g} | {prefix}{ratio:.2f} "
        f"| {memory} | {values} |",
        flush=True,
    )
    return ratio


def print_total(pairs: list[tuple[Measurement, Measurement]]) -> None:
    our_total = Measurement(sum(ours.seconds for ours, _ in pairs), None, None)
    baseline_total = Measurement(sum(baseline.seconds for _, baseline in pairs), None, None)
    print_comparison("total", our_total, baseline_total)
