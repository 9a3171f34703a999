"""The command that lists stored runs, or deletes them."""

import click
from msgspec.structs import replace

from reproduce.cli import options
from reproduce.errors import UsageError
from reproduce.storage.records import DONE, SHORT_ID_LENGTH, UNDEFINED, RunQuery
from reproduce.storage.store import Store


@click.command()
@click.option(
    "--delete",
    metavar="ID",
    multiple=True,
    help="Delete the run with this id, and the records that no other run uses. Repeatable.",
)
@options.add_query_options
def runs(store: Store, query: RunQuery, delete: tuple[str, ...]) -> None:
    """List the stored runs, latest first. Other commands take an id as --run.

    \b
    Examples:
      reproduce runs --dataset letter
      reproduce runs --delete 3f9a21c0
    """
    from tabulate import tabulate

    if any(len(prefix) < SHORT_ID_LENGTH for prefix in delete):
        raise UsageError("--delete needs the id of a run in full, as `reproduce runs` lists it.")
    if delete:
        for run in store.select_runs(replace(query, id_prefixes=delete)):
            freed = f"{store.delete_run(run) / 1e6:.1f} MB of records"
            click.echo(f"Deleted run {run.short_id} of {run.dataset}, and {freed}.", err=True)
        return
    rows = []
    for run in store.select_runs(query):
        statuses = [result.status for result in store.results(run) if result.status != UNDEFINED]
        label = run.schema and run.schema.find_column("label")
        row = {
            "id": run.short_id,
            "data": run.dataset,
            "label": label.name if label else "",
            "version": run.digest[:8],
            "protocol": run.protocol,
            "seeds": ",".join(map(str, run.seeds)),
            "results": f"{statuses.count(DONE)}/{len(statuses)}",
            "finished (UTC)": run.finished[:16].replace("T", " ") or "no",
            "changes": " ".join(run.changes),
        }
        rows.append(row)
    click.echo(tabulate(rows, "keys", disable_numparse=True))
