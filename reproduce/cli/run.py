"""The `run` command, which passes its options to `reproduce.run`."""

from typing import Any

import click

from reproduce.cli import options
from reproduce.errors import ReproduceError
from reproduce.experiment.request import Request
from reproduce.options import FileOptions

# The options of each section of --help, by name. The remaining options come last, as "Running".
_SECTIONS = {
    "The papers": ("dataset", "all", "study", "protocol", "experiment"),
    "Your table": (
        *("train", "label", "test", "group", "paired", "folds", "drop", "keep", "category"),
        *("number", "normalize", "no_scale", "positive", "permutations", "name"),
    ),
    "Reading files": FileOptions.__struct_fields__,
    "Models": ("dims", "reducers", "classifiers", "features", "set", "vary", "degrees", "metric"),
}


class _SectionedCommand(click.Command):
    """A command whose --help lists its options by task."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {param.name: param.get_help_record(ctx) for param in self.get_params(ctx)}
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(list(filter(None, map(records.pop, names))))
        with formatter.section("Running"):
            formatter.write_dl(list(filter(None, records.values())))


@click.command(cls=_SectionedCommand)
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

    Give --dataset to reproduce a paper's table, or --train and --label to analyze your own.
    Results that are already stored are not computed again.

    \b
    Examples:
      reproduce run --dataset letter --dims 1,2,3,4,6,8
      reproduce run --train wines.csv --label kind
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
