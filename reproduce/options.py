"""The declaration and parsing of options. A value is command-line text or a Python value.

An option is one annotated field, from which its command-line flag, its keyword in `reproduce.run`
and its key in an experiment file all follow.
"""

import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeAlias, get_type_hints

from msgspec import Struct

from reproduce.errors import UsageError

# A file's path, or a data frame of any library that narwhals knows.
TableSource: TypeAlias = Any
SOURCE_OPTIONS = "train", "test", "samples"  # These fields hold a TableSource.
_MAX_RANGE_LENGTH = 1000


def is_frame(source: TableSource) -> bool:
    return hasattr(source, "columns")


def format_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def normalize_method_name(text: str) -> str:
    """Return the method name `text` in lower case, except for import paths like module:Class."""
    return "+".join(step if ":" in step else step.lower() for step in text.split("+"))


def parse_toml_value(text: str) -> object:
    """Return the value that `text` has in TOML, except that a string needs no quotes."""
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        return tomllib.loads(f"value = {text}")["value"]
    with suppress(ValueError):
        return float(text)  # Python accepts numbers that TOML does not, such as .5.
    return {"True": True, "False": False, "None": None}.get(text, text)


def _to_list(value: Any) -> list[Any]:
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return list(value) if is_collection else [value]


def _split_commas(value: Any) -> list[str]:
    return [item.strip() for text in _to_list(value) for item in str(text).split(",")]


def expand_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on ~unknown)


def parse_flag(value: object) -> bool:
    """Return `value` as a Boolean. It must be true, false, 1 or 0, as a value or as text."""
    if (text := str(value).lower()) not in ("true", "false", "1", "0"):
        raise UsageError(f"{value!r} is not True or False.")
    return text in ("true", "1")


def parse_source(value: Any) -> TableSource:
    """Return `value` as a path with `~` expanded, or unchanged if it is a data frame."""
    if isinstance(value, str | os.PathLike):
        return expand_path(value)
    if not is_frame(value):
        raise UsageError(
            f"give a path or a data frame, not a value of type {type(value).__name__}."
        )
    return value


def parse_texts(value: Any) -> tuple[str, ...]:
    """Return `value`, from a repeatable option, as strings. Commas do not separate them."""
    return tuple(map(str, _to_list(value)))


def _get_import_path(method: Any) -> str:
    """Return "module:name" if `method` is a class or a function, or `method` if it is a string."""
    if hasattr(method, "__qualname__"):
        return f"{method.__module__}:{method.__qualname__}"
    if not isinstance(method, str):
        raise UsageError(
            f"give a name, a class or a function, not an instance of {type(method).__name__}."
        )
    return method


def parse_names(value: Any) -> tuple[str, ...]:
    """Return the distinct method or study names in `value`, a list or comma-separated text."""
    names = [_get_import_path(item) for item in _to_list(value)]
    if not all(items := _split_commas(names)):
        raise UsageError(f"{value!r} has an empty name. Separate names by single commas.")
    return tuple(dict.fromkeys(map(normalize_method_name, items)))


def parse_integers(value: Any, minimum: int = 1, sort: bool = False) -> tuple[int, ...]:
    """Return the distinct integers in `value`, which has numbers and ranges such as 1-3,6.

    Raise UsageError if one is below `minimum`. They keep their order unless `sort`.
    """
    numbers: list[int] = []
    for item in _split_commas(value):
        ends = [int(end) if end.isdecimal() and len(end) < 11 else -1 for end in item.split("-", 1)]
        if ends[0] < minimum or not 0 <= ends[-1] - ends[0] < _MAX_RANGE_LENGTH:
            raise UsageError(
                f"{value!r} is invalid. Give integers from {minimum}, such as 1,2,3 or 1-3."
            )
        numbers += range(ends[0], ends[-1] + 1)
    return tuple(dict.fromkeys(sorted(numbers) if sort else numbers))


def parse_row_number(value: Any) -> int:
    return parse_integers(value, minimum=0)[0]


def parse_param_grid(value: Any) -> dict[str, tuple[object, ...]]:
    """Return the values by "method.parameter" in `value`, a mapping or texts like svm.C=1,10."""
    if isinstance(value, Mapping):
        pairs = [(key, _to_json_value(_to_list(values))) for key, values in value.items()]
    else:
        pairs = list(map(_parse_assignment, _to_list(value)))
    grid = {}
    for key, values in pairs:
        method, _, parameter = key.strip().rpartition(".")
        if not (method and parameter and values):
            raise UsageError(
                f"{key!r} is invalid. Give METHOD.PARAMETER=VALUES, such as svm.C=1,10."
            )
        if (name := f"{normalize_method_name(method)}.{parameter}") in grid:
            raise UsageError(f"{name} is set twice. Give its values once, with commas.")
        grid[name] = tuple(values)
    return dict(sorted(grid.items()))


def _parse_assignment(text: str) -> tuple[str, list[object]]:
    """Return the key and the values of `text`, such as svm.C=1,10. Malformed text has no values."""
    key, _, right_side = text.partition("=")
    if not all(items := _split_commas(right_side)):
        return text, []
    values = parse_toml_value(f"[{right_side}]")
    return key, values if isinstance(values, list) else list(map(parse_toml_value, items))


def _to_json_value(value: Any) -> Any:
    """Return `value` in built-in types that JSON can store, or raise UsageError."""
    # This converts NumPy's arrays and scalars.
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return list(map(_to_json_value, value))
    if not isinstance(value, str | int | float | dict | None):
        raise UsageError(f"{value!r} cannot be stored. Give numbers, text or lists of them.")
    return value


class Option(NamedTuple):
    """The help text and the parser of one option."""

    help: str
    metavar: str | None = None
    parse: Callable[[Any], object] = str
    choices: tuple[str, ...] = ()  # The choices are case-insensitive.
    alias: str | None = None

    def parse_value(self, value: object) -> object:
        if not self.choices:
            return self.parse(value)
        if (choice := str(value).lower()) not in self.choices:
            raise UsageError(f"{value!r} is not one of {', '.join(self.choices)}.")
        return choice


Text: TypeAlias = str | None
Texts = tuple[str, ...]


class FileOptions(Struct, frozen=True, kw_only=True):
    """The layout of a file to train on or to predict. An option that is None is inferred."""

    encoding: Annotated[
        Text, Option("Character encoding of text files. Default: UTF-8.", "NAME")
    ] = None
    separator: Annotated[
        Text,
        Option(
            "Separator between the cells of a text file: one character, or the word tab or space.",
            "TEXT",
        ),
    ] = None
    decimal: Annotated[
        Text, Option("Decimal mark of the numbers in the file.", choices=(".", ","))
    ] = None
    header: Annotated[
        int | None,
        Option(
            "Number of the row with the column names; 0 if there is none.", "ROW", parse_row_number
        ),
    ] = None
    sheet: Annotated[Text, Option("Name of the sheet to read from an Excel file.", "NAME")] = None
    transpose: Annotated[
        bool,
        Option(
            "Read each column of the file as a sample, and each row as a feature.", parse=parse_flag
        ),
    ] = False
    samples: Annotated[
        Any,
        Option(
            "Sample sheet: a second table with more columns, which is joined on the sample names.",
            parse=parse_source,
        ),
    ] = None
    sample_column: Annotated[
        Text, Option("Column of the sample sheet that holds the sample names.", "COLUMN")
    ] = None
    missing: Annotated[
        Texts,
        Option("Text or number that marks a missing value, such as -9999.", "TEXT", parse_texts),
    ] = ()

    @classmethod
    def get_options(cls) -> dict[str, Option]:
        """Return the declaration of each option, by field name."""
        hints = get_type_hints(cls, include_extras=True)
        return {name: hints[name].__metadata__[0] for name in cls.__struct_fields__}

    @classmethod
    def from_options(cls, **values: Any) -> Self:
        """Return an instance with `values` parsed and validated. None counts as omitted."""
        options, parsed = cls.get_options(), dict[str, Any]()
        aliases = {option.alias: name for name, option in options.items()}
        for keyword, value in values.items():
            if (name := aliases.get(keyword, keyword)) not in options:
                choices = ", ".join(get_close_matches(name, options) or options)
                raise UsageError(f"there is no option {name!r}. Choose from {choices}.")
            try:
                if value is not None:
                    parsed[name] = options[name].parse_value(value)
            except UsageError as error:
                raise UsageError(f"{format_flag(name)}: {error}") from error
        return cls(**parsed)


class TableOptions(FileOptions, frozen=True, kw_only=True):
    """The training data and its columns' roles. A column is a name, or a position from 1."""

    train: Annotated[Any, Option("File with the table to train on.", parse=parse_source)] = None
    test: Annotated[
        Any,
        Option(
            "File with the table to test on. Default: cross-validate on --train.",
            parse=parse_source,
        ),
    ] = None
    label: Annotated[
        Text,
        Option(
            "Column that holds the class labels, given by its name or by its position from 1.",
            "COLUMN",
        ),
    ] = None
    group: Annotated[
        Text,
        Option(
            "Column that identifies groups of samples, such as patients. Each group stays in one "
            "fold.",
            "COLUMN",
        ),
    ] = None
    paired: Annotated[
        bool,
        Option(
            "Subtract each group's mean from its samples first, for a design in which every "
            "subject is measured in several classes.",
            parse=parse_flag,
        ),
    ] = False
    drop: Annotated[
        Texts, Option("Column to exclude from the features.", "COLUMN", parse_texts)
    ] = ()
    keep: Annotated[
        Texts,
        Option(
            "Column to use as a feature although it would be excluded, such as an identifier.",
            "COLUMN",
            parse_texts,
        ),
    ] = ()
    category: Annotated[Texts, Option("Column to read as categorical.", "COLUMN", parse_texts)] = ()
    number: Annotated[Texts, Option("Column to read as numeric.", "COLUMN", parse_texts)] = ()
    folds: Annotated[
        Literal["random", "consecutive"] | None,
        Option(
            "How rows are assigned to the folds of cross-validation. Default: consecutive "
            "(contiguous blocks) if adjacent rows are similar, and otherwise random.",
            choices=("random", "consecutive"),
        ),
    ] = None
