"""Opening and parsing experiment files. An error names the key and the valid choices."""

import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from reproduce.config.claims import CLAIM_KEYS, Claim, list_required_keys
from reproduce.config.schema import Experiment
from reproduce.errors import UsageError
from reproduce.options import expand_path

HOLDOUT = "holdout"
PAPER = "paper"


class ConfigError(UsageError):
    """An invalid key or value in an experiment. The caller adds the file's name to the message."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key.lstrip('.')}: {problem}" if key else problem)


def validate_choice(
    key: str, value: object, choices: Collection[object], noun: str, suffix: str = ""
) -> None:
    """Raise ConfigError for `key` unless `value` is one of `choices`.

    The message calls the value a `noun`, and lists the choices followed by `suffix`.
    """
    if value not in list(choices):
        listing = ", ".join(map(str, choices))
        hint = f"Choose from {listing}{suffix}." if listing else "There is none to choose from."
        raise ConfigError(key, f"unknown {noun} {value!r}. {hint}")


@cache
def parse_experiment(text: str, file_name: str) -> Experiment:
    """Return the experiment in the TOML `text`.

    If it is invalid, raise a UsageError that names `file_name`.
    """
    try:
        content = tomllib.loads(text)
        _validate_value(content, inspect.type_info(Experiment), "")
        return msgspec.convert(content, Experiment, str_keys=True)
    except (tomllib.TOMLDecodeError, ConfigError, msgspec.ValidationError) as error:
        raise UsageError(f"{file_name}: {error}") from error
    except RecursionError as error:
        raise UsageError(f"{file_name}: its lists or tables are nested too deeply.") from error


def _validate_value(value: object, expected: inspect.Type, key: str) -> None:
    """Raise ConfigError for `key` if `value` has an unknown key or choice for the type `expected`.

    msgspec's own errors give neither the choices nor the names of the enclosing tables.
    """
    if isinstance(expected, inspect.UnionType):
        literals = [option for option in expected.types if isinstance(option, inspect.LiteralType)]
        expected = literals[0] if literals and isinstance(value, str) else expected.types[0]
    if isinstance(expected, inspect.StructType) and isinstance(value, dict):
        _validate_table(value, expected, key)
    elif isinstance(expected, inspect.DictType) and isinstance(value, dict):
        for name, item in value.items():
            _validate_value(item, expected.value_type, f"{key}.{name}")
    elif isinstance(expected, inspect.VarTupleType) and isinstance(value, list):
        for position, item in enumerate(value, start=1):
            _validate_value(item, expected.item_type, f"{key}[{position}]")
    elif isinstance(expected, inspect.LiteralType):
        validate_choice(key, value, expected.values, "value")


def _validate_table(table: dict[str, Any], expected: inspect.StructType, key: str) -> None:
    """Raise ConfigError for `key` if the TOML `table` does not match the struct `expected`."""
    types = {field.encode_name: field.type for field in expected.fields}
    required = {field.encode_name for field in expected.fields if field.required}
    if expected.cls is Claim:
        validate_choice(f"{key}.kind", table.get("kind"), CLAIM_KEYS, "kind")
        kind_keys = set(CLAIM_KEYS[table["kind"]])
        foreign_keys = set[str]().union(*CLAIM_KEYS.values()) - kind_keys
        types = {name: kind for name, kind in types.items() if name not in foreign_keys}
        required |= list_required_keys(table["kind"])
    for name, value in table.items():
        validate_choice(key, name, types, "key")
        _validate_value(value, types[name], f"{key}.{name}")
    for field in msgspec.structs.fields(expected.cls):
        if (name := field.encode_name) in table:
            try:
                msgspec.convert(table[name], field.type, str_keys=True)
            except msgspec.ValidationError as error:
                problem = str(error).partition(" - at ")[0]
                raise ConfigError(f"{key}.{name}", f"{problem}.") from error
        elif name in required:
            raise ConfigError(key, f"the key {name!r} is missing.")


@dataclass(frozen=True, kw_only=True)
class ExperimentFile:
    """An experiment's name and TOML text, and the path of its file."""

    name: str  # This is the name of a built-in experiment, or of the user's file.
    text: str
    path: Path | None = None  # A built-in experiment has no path.

    @property
    def experiment(self) -> Experiment:
        return parse_experiment(self.text, str(self.path or self.name))

    @property
    def protocol(self) -> str:
        """The name that `--protocol` selects this experiment's runs by."""
        return PAPER if self.path is None and self.experiment.is_paper else self.name


@cache
def load_builtin_experiments() -> dict[str, ExperimentFile]:
    """Return the built-in experiment files by name."""
    paths = sorted(Path(__file__).parent.glob("experiments/*.toml"))
    sources = (ExperimentFile(name=path.stem, text=path.read_text("utf-8")) for path in paths)
    return {source.name: source for source in sources}


def list_builtin_papers() -> list[ExperimentFile]:
    """Return the built-in experiments that reproduce a paper."""
    return [source for source in load_builtin_experiments().values() if source.protocol == PAPER]


def find_paper(dataset: str) -> ExperimentFile | None:
    """Return the first built-in paper that uses `dataset`, or None if no paper does."""
    return next(
        (paper for paper in list_builtin_papers() if dataset in paper.experiment.datasets), None
    )


def open_experiment(name_or_path: str) -> ExperimentFile:
    """Return the built-in experiment named `name_or_path`, or else the file at that path."""
    if name_or_path in load_builtin_experiments():
        return load_builtin_experiments()[name_or_path]
    path = expand_path(name_or_path)
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text, as TOML must be.") from error
    except OSError as error:
        raise UsageError(
            f"cannot read {path}: {error.strerror}. "
            f"Give a TOML file, or one of {', '.join(load_builtin_experiments())}."
        ) from error
    # The suffix distinguishes the name from that of a built-in experiment.
    return ExperimentFile(name=f"{path.stem}.toml", text=text, path=path)
