"""The command-line interface.

Each command imports the numerical libraries only when it runs, because they are slow to import.
"""

import sys
from typing import Any

import click

from reproduce.cli.papers import check, fetch, show
from reproduce.cli.predict import predict, transform
from reproduce.cli.report import export, report
from reproduce.cli.run import run
from reproduce.cli.runs import runs
from reproduce.cli.table import table
from reproduce.errors import ReproduceError, UsageError
from reproduce.garbage_collection import reduce_garbage_collection


class _OneLineErrors(click.Group):
    """A command group that prints each expected error as one line, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            message, code = f"Error: {error.format_message()}", 2
        except ReproduceError as error:
            message, code = f"Error: {error}", 2 if isinstance(error, UsageError) else 1
        except MemoryError:
            message, code = "Error: out of memory. Use fewer rows or columns, or a lower --jobs.", 1
        except KeyboardInterrupt:
            message, code = "Interrupted. Repeat the command to resume; finished work is kept.", 130
        click.echo(message, err=True)
        raise click.exceptions.Exit(code)


@click.group(
    cls=_OneLineErrors,
    commands=[fetch, run, runs, show, table, check, report, transform, predict, export],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="reproduce")
def main() -> None:
    """Supervised dimensionality reduction: IST and MAC beside PCA and LDA.

    \b
    Examples:
      reproduce run --train my.csv --label kind
      reproduce run --dataset letter --dims 1,2,3,4,6,8
      reproduce table --compare
      eval "$(_REPRODUCE_COMPLETE=bash_source reproduce)"   # shell completion
    """
    reduce_garbage_collection()
    for stream in sys.stdout, sys.stderr:
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8")
