import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

# Set before NumPy is imported, and inherited by subprocesses: every workload gets one BLAS thread.
os.environ.update(
    dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
)

from benchmarks import (
    analysis,
    commands,
    coverage,
    default_params,
    default_run,
    embeddings,
    ist,
    lvq,
    scaling,
    svm,
    wide,
)

DEFAULT_BENCHMARKS: dict[str, Callable[[], None]] = {
    "svm-letter": svm.benchmark_letter,
    "svm-sweep": svm.benchmark_sigma_sweep,
    "svm-defaults": svm.benchmark_defaults,
    "svm-classes": svm.benchmark_many_classes,
    "lvq": lvq.benchmark_letter,
    "lvq-fashion": lvq.benchmark_fashion,
    "ist-gradient": ist.benchmark_gradient,
    "ist-search": ist.benchmark_optimizer,
    "ist-nca": ist.benchmark_against_nca,
    "mac": scaling.benchmark_mac,
    "quality": default_params.benchmark_default_params,
    "growth": scaling.benchmark_sample_scaling,
    "stages": scaling.benchmark_estimator_methods,
    "csv": scaling.benchmark_csv_reading,
    "ist-threads": scaling.benchmark_ist_threads,
    "picture": embeddings.benchmark_embeddings,
    "tables": commands.benchmark_table_shapes,
    "commands": commands.benchmark_commands,
}
# Each makes hundreds of default runs.
SIMULATIONS: dict[str, Callable[..., None]] = {
    "coverage": coverage.benchmark_coverage,
    "noise": analysis.benchmark_noise,
}
DIRECTORY_BENCHMARKS: dict[str, Callable[..., None]] = {
    "wide": wide.benchmark_wide_tables,
    "signature": wide.benchmark_signature,
    "answers": default_run.benchmark_default_run,
}


@click.command()
@click.argument(
    "names",
    nargs=-1,
    type=click.Choice(
        [*DEFAULT_BENCHMARKS, *SIMULATIONS, *DIRECTORY_BENCHMARKS, "revision", "whole-job"]
    ),
)
@click.option(
    "--timeout",
    "timeout_factor",
    type=float,
    help="The timeout of whole-job's baseline, as a multiple of our time.",
)
@click.option(
    "--tables",
    "table_directory",
    type=click.Path(path_type=Path),
    help="A directory of CSV files whose class column is `label`.",
)
@click.option("--runs", "n_runs", default=200, help="For each design of coverage and noise.")
@click.option("--revision", default="9e1b4e5", help="The commit that revision compares with.")
def main(
    names: tuple[str, ...],
    timeout_factor: float | None,
    table_directory: Path | None,
    n_runs: int,
    revision: str,
) -> None:
    """Run the benchmarks in NAMES, and print their results as Markdown.

    Without NAMES, all run except coverage and noise, which are slow, and wide, signature
    and answers, which require --tables.
    """
    if table_directory is None and DIRECTORY_BENCHMARKS.keys() & set(names):
        raise click.UsageError("wide, signature and answers require --tables DIRECTORY.")
    benchmarks = DEFAULT_BENCHMARKS | {
        name: partial(benchmark, table_directory)
        for name, benchmark in DIRECTORY_BENCHMARKS.items()
    }
    benchmarks |= {name: partial(benchmark, n_runs) for name, benchmark in SIMULATIONS.items()}
    benchmarks["revision"] = partial(commands.benchmark_against_revision, revision)
    benchmarks["whole-job"] = partial(commands.benchmark_end_to_end, timeout_factor)
    for name in names or ["revision", *DEFAULT_BENCHMARKS, "whole-job"]:
        benchmarks[name]()


if __name__ == "__main__":
    main()
