"""The `run` command, which passes its options to `reproduce.run`."""

from typing import Any

import click

from reproduce.cli import options
from reproduce.errors import ReproduceError
from reproduce.experiment.request import Request


@click.command()
@options.add_struct_options(Request)
@click.option(
    "--jobs",
    type=click.IntRange(1),
    help="Number of worker processes. Default: one for each CPU core.",
)
@click.option(
    "--scheduler", metavar="ADDRESS", help="Address of the Dask scheduler to run the tasks on."
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Show each column's role and the planned tasks, without computing anything.",
)
@click.option("--force", is_flag=True, help="Recompute tasks even if their results are stored.")
@options.data_dir
@options.results_dir
def run(**arguments: Any) -> None:
    """Fit reducers and classifiers, and store the results.

    Only tasks without a stored result are computed. An omitted option takes its value from the
    experiment.

    \b
    Examples:
      reproduce run --train wines.csv --label kind
      reproduce run --dataset letter --dims 1,2,3,4,6,8
      reproduce run --dataset landsat --set svm.C=1,10 --seeds 0-2
      reproduce run --dataset landsat --reducers lda --vary lda.shrinkage=0,0.9
      reproduce run --experiment mine.toml
      reproduce run --study figure1
    """
    from reproduce.api.run import run as run_request

    result = run_request(**arguments)
    if arguments["dry_run"]:
        click.echo(result)
        click.echo(f"{result.n_missing} tasks to compute, {result.n_stored} stored.", err=True)
        return
    if not result.failures:
        command = (
            "report" if arguments["all"] else "table" + " --study NAME" * bool(arguments["study"])
        )
        message = f"Computed {result.n_missing} tasks. `reproduce {command}` shows the results."
        click.echo(message, err=True)
    if summaries := result.format_summaries():
        click.echo(f"\n{summaries}")
    if result.failures:
        raise ReproduceError(
            f"{len(result.failures)} of {result.n_missing} tasks failed; the rest are stored. "
            "The same command tries the failed ones again."
        )
