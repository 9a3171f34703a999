"""The commands that fetch the papers' data, show their experiments and check their claims."""

from pathlib import Path

import click

from reproduce.cli import options
from reproduce.config.loading import load_builtin_experiments
from reproduce.datasets.catalogue import CATALOGUE
from reproduce.errors import UsageError
from reproduce.papers.assessment import assess_papers
from reproduce.reporting.claims_text import render_assessments
from reproduce.results.loading import load_results
from reproduce.storage.records import RunQuery
from reproduce.storage.store import Store


@click.command()
@click.argument(
    "datasets",
    nargs=-1,
    type=click.Choice([*CATALOGUE, "all"], case_sensitive=False),
    metavar="[DATASET]...",
)
@click.option(
    "--from",
    "source",
    metavar="DIR_OR_URL",
    help="Directory or URL to fetch the files from, instead of their publishers' sites.",
)
@options.data_dir
def fetch(datasets: tuple[str, ...], source: str | None, data_dir: Path) -> None:
    """Download and verify data sets.

    DATASET is letter, landsat, phoneme, mnist, pcmac or all (the default).

    \b
    Examples:
      reproduce fetch phoneme mnist
      reproduce fetch phoneme --from ~/Downloads
    """
    from reproduce.datasets.loading import fetch_dataset, get_dataset_path

    for name in CATALOGUE if not datasets or "all" in datasets else dict.fromkeys(datasets):
        fetch_dataset(name, data_dir, source)
        path = get_dataset_path(name, data_dir)
        click.echo(f"{name}: verified, in {path}. {CATALOGUE[name].credit}", err=True)


@click.command()
@click.argument("name", required=False)
def show(name: str | None) -> None:
    """Print a built-in experiment, as a starting point for your own.

    NAME is ist, mac or holdout.

    \b
    Example:
      reproduce show ist > mine.toml && reproduce run --experiment mine.toml
    """
    files = load_builtin_experiments()
    if (file := files.get((name or "").lower())) is None:
        raise UsageError(f"NAME must be a built-in experiment. Choose from {', '.join(files)}.")
    click.echo(file.text, nl=False)


@click.command()
@click.option("--verbose", "-v", is_flag=True, help="Also list the comparisons that are met.")
@options.add_query_options
def check(store: Store, query: RunQuery, verbose: bool) -> None:
    """Say which of the papers' claims hold on the stored results.

    Only runs that follow a paper's experiment unchanged are assessed. The exit code is 0 even if a
    claim fails.

    \b
    Examples:
      reproduce check
      reproduce check --dataset letter --verbose
    """
    runs = (
        store.select_runs(query)
        if query.id_prefixes
        else filter(query.matches_run, store.load_runs())
    )
    results = load_results(store, *runs)
    if query.id_prefixes and (changed := [result.run for result in results if result.run.changes]):
        changes = " ".join(changed[0].changes)
        raise UsageError(
            f"only unchanged runs are assessed, and this run was changed by {changes}."
        )
    if not (assessments := list(assess_papers(results, query))):
        raise UsageError(
            f"no paper has claims on this selection. Choose a data set from {', '.join(CATALOGUE)}."
        )
    click.echo(render_assessments(assessments, verbose))
