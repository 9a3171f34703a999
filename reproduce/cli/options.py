"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from reproduce.config.loading import HOLDOUT, PAPER, find_paper
from reproduce.datasets.catalogue import CATALOGUE
from reproduce.files import write_file_atomically
from reproduce.options import (
    FileOptions,
    expand_path,
    format_flag,
    parse_flag,
    parse_param_grid,
    parse_row_number,
    parse_source,
    parse_texts,
)
from reproduce.storage.records import RunQuery
from reproduce.storage.store import Store

Command = Callable[..., None]
STANDARD_OUTPUT = Path("-")


class _UserPath(click.Path):
    """A path parameter that expands `~`, because the shell does not in `--option=~/file`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(str(expand_path(value)), param, ctx)


DIRECTORY = _UserPath(file_okay=False, path_type=Path)
INPUT_FILE = _UserPath(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = _UserPath(dir_okay=False, readable=False, allow_dash=True, path_type=Path)


def write_output(path: Path, content: bytes) -> None:
    """Write `content` atomically to `path`, or to standard output if `path` is "-"."""
    if path == STANDARD_OUTPUT:
        click.echo(content, nl=False)
    else:
        write_file_atomically(path, content)


def _make_directory_option(name: str, purpose: str) -> Callable[[Command], Command]:
    """Return the option `--NAME-dir` for `name`, with `purpose` as its help text."""
    return click.option(
        f"--{name}-dir",
        type=DIRECTORY,
        default=name,
        envvar=f"REPRODUCE_{name.upper()}_DIR",
        show_default=True,
        show_envvar=True,
        help=purpose,
    )


data_dir = _make_directory_option("data", "Directory of the downloaded data sets.")
results_dir = _make_directory_option("results", "Directory of the stored results.")


def combine_options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Return one decorator that applies `decorators`, so that --help lists them in that order."""

    def apply_options(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply_options


def _complete_dataset(ctx: click.Context, param: click.Parameter, prefix: str) -> list[str]:
    return [name for name in [*CATALOGUE, "all"] if name.startswith(prefix)]


def add_struct_options(struct: type[FileOptions]) -> Callable[[Command], Command]:
    """Return a decorator that adds a command-line option for each field of `struct`."""
    types: dict[object, Any] = {parse_source: INPUT_FILE, parse_row_number: click.IntRange(0)}
    decorators = []
    for name, option in struct.get_options().items():
        is_repeatable = option.parse in (parse_texts, parse_param_grid)
        decorator = click.option(
            *map(format_flag, filter(None, [name, option.alias])),
            type=click.Choice(option.choices, False) if option.choices else types.get(option.parse),
            # Click would take is_flag=False to mean that the option's value is optional.
            is_flag=option.parse is parse_flag or None,
            multiple=is_repeatable,
            metavar=option.metavar,
            help=option.help + " It can be repeated." * is_repeatable,
            shell_complete=_complete_dataset if name == "dataset" else None,
        )
        decorators.append(decorator)
    return combine_options(*decorators)


def add_query_options(command: Command) -> Command:
    """Return `command` with the options that select stored runs.

    `command` receives their values as the arguments `store` and `query`.
    """

    @click.option(
        "--dataset",
        metavar="LIST",
        help="Select the runs on these data sets: built-in ones, or your tables by name.",
    )
    @click.option(
        "--run",
        "runs",
        metavar="ID",
        multiple=True,
        help="Select the run with this id, which `reproduce runs` lists. It can be repeated.",
    )
    @click.option(
        "--protocol",
        metavar="NAME",
        help="Select the runs of this protocol: paper, holdout, or an experiment file's name.",
    )
    @click.option("--seed", type=int, help="Select the runs with this random seed.")
    @results_dir
    @wraps(command)
    def run_query(
        dataset: str | None,
        runs: tuple[str, ...],
        protocol: str | None,
        seed: int | None,
        results_dir: Path,
        **arguments: object,
    ) -> None:
        # Built-in names are case-insensitive, as in `run`. Users' names are case-sensitive.
        if dataset:
            names = (
                name.lower().strip() if find_paper(name.lower().strip()) else name
                for name in dataset.split(",")
            )
            dataset = None if dataset.lower() == "all" else ",".join(names)
        if protocol:
            builtin = protocol.lower() in (PAPER, HOLDOUT)
            protocol = protocol.lower() if builtin else f"{Path(protocol).stem}.toml"
        query = RunQuery(dataset=dataset, id_prefixes=runs, protocol=protocol, seed=seed)
        command(store=Store(results_dir), query=query, **arguments)

    return run_query
