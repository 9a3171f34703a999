"""The one specification of what to run, from the command line or from Python."""

import json
import shlex
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec.structs import asdict

from reproduce.config.loading import HOLDOUT, PAPER
from reproduce.datasets.catalogue import CATALOGUE
from reproduce.errors import UsageError
from reproduce.methods.registry import CLASSIFIERS, MAX_FEATURES, REDUCERS
from reproduce.model_selection.task import ParamGrid
from reproduce.options import (
    SOURCE_OPTIONS,
    Option,
    TableOptions,
    Text,
    Texts,
    format_flag,
    is_frame,
    parse_flag,
    parse_integers,
    parse_names,
    parse_param_grid,
    parse_toml_value,
)
from reproduce.stats.estimates import BALANCED, ERROR

DEGREE = "ist.degree"  # The option `degrees` gives the grid of this parameter.
# A request that sets any of these options is stored as a separate run.
_CHANGE_OPTIONS = "set", "vary", "degrees", "metric", "no_scale", "normalize"
_TABLE_OPTIONS = "name", "no_scale", "normalize", "positive", "permutations"
_MAX_PERMUTATIONS = 100_000
_GRID_METAVAR = "METHOD.PARAMETER=VALUES"
_REDUCER_HELP = f"Of {', '.join(REDUCERS)}, module:Class."
_CLASSIFIER_HELP = f"Of {', '.join(CLASSIFIERS)}, module:Class."
_parse_sorted = partial(parse_integers, sort=True)
_parse_seeds = partial(parse_integers, minimum=0, sort=True)
Integers = tuple[int, ...]


def _parse_count(value: object) -> int:
    if not (text := str(value)).isdecimal() or int(text) > _MAX_PERMUTATIONS:
        raise UsageError(f"{value!r}. Give an integer from 0 to {_MAX_PERMUTATIONS:,}.")
    return int(text)


class Request(TableOptions, frozen=True, kw_only=True):
    """The options of `reproduce run`. An empty option takes its value from the experiment."""

    name: Annotated[Text, Option("A name for your data. Default: the training file's stem.")] = None
    all: Annotated[bool, Option("Every table and study of both papers.", parse=parse_flag)] = False
    study: Annotated[Texts, Option("A study, or all.", "NAME", parse_names)] = ()
    experiment: Annotated[Text, Option("Your own; `reproduce show` prints a template.", "FILE")] = (
        None
    )
    protocol: Annotated[
        Text, Option("Default: paper; holdout for your data.", choices=(PAPER, HOLDOUT))
    ] = None
    dataset: Annotated[
        Text, Option(f"{', '.join(CATALOGUE)} or all; or the experiment's.", "LIST")
    ] = None
    dims: Annotated[Integers, Option("Such as 2,3 or 1-4.", "LIST", parse_integers)] = ()
    reducers: Annotated[Texts, Option(_REDUCER_HELP, "LIST", parse_names)] = ()
    classifiers: Annotated[Texts, Option(_CLASSIFIER_HELP, "LIST", parse_names)] = ()
    features: Annotated[
        Integers, Option("Sizes of feature signature. Default: 5,10,20,50.", "LIST", _parse_sorted)
    ] = ()
    set: Annotated[
        ParamGrid, Option("A hyperparameter grid to search.", _GRID_METAVAR, parse_param_grid)
    ] = {}
    vary: Annotated[
        ParamGrid, Option("Each value gets a row of the table.", _GRID_METAVAR, parse_param_grid)
    ] = {}
    degrees: Annotated[
        Integers, Option("IST degrees to search, as the protocol does.", "LIST", _parse_sorted)
    ] = ()
    metric: Annotated[
        Text, Option("Default: balanced if your classes are imbalanced.", choices=(ERROR, BALANCED))
    ] = None
    no_scale: Annotated[bool, Option("Do not scale your numbers.", parse=parse_flag)] = False
    normalize: Annotated[
        Text, Option("Within each sample, before anything else.", choices=("total", "clr"))
    ] = None
    positive: Annotated[Text, Option("For sensitivity, specificity and AUC.", "CLASS")] = None
    permutations: Annotated[
        int | None, Option("Of the labels, to test. Default: if it is cheap.", "N", _parse_count)
    ] = None
    seeds: Annotated[
        Integers, Option("Several are averaged. Default: 0.", "LIST", _parse_seeds, alias="seed")
    ] = (0,)

    @property
    def param_grid(self) -> ParamGrid:
        """Every value that the user gave, with `set`, `vary` or `degrees`."""
        return self.set | self.vary | ({DEGREE: self.degrees} if self.degrees else {})

    @property
    def custom_estimator_arguments(self) -> Texts:
        """The command-line arguments that add custom estimators by their import paths."""
        by_option = {"reducers": self.reducers, "classifiers": self.classifiers}
        return _format_arguments(
            {k: tuple(sorted(n for n in names if ":" in n)) for k, names in by_option.items()}
        )

    @property
    def changes(self) -> Texts:
        """The arguments that distinguish this request's runs from the experiment's own."""
        return _format_arguments({name: getattr(self, name) for name in _CHANGE_OPTIONS})

    def format_command(self) -> str:
        """Return the command line of this request or, if it has a data frame, the Python call."""
        defaults = asdict(Request())
        frames = [name for name in SOURCE_OPTIONS if is_frame(getattr(self, name))]
        values = {k: v for k, v in asdict(self).items() if k in frames or v != defaults[k]}
        if not frames:
            return shlex.join(["reproduce", "run", *_format_arguments(values)])
        texts = {
            k: f"{k}_frame" if k in frames else repr(str(v) if isinstance(v, Path) else v)
            for k, v in values.items()
        }
        return f"reproduce.run({', '.join(f'{k}={text}' for k, text in texts.items())})"

    def validate_combination(self) -> None:
        """Raise UsageError if some of the options contradict each other."""
        has_table = self.train is not None
        if not (has_table or self.all or self.dataset or self.study or self.experiment):
            raise UsageError("say what to run, such as --dataset letter, or --train my.csv.")
        params = [*self.set, *self.vary, *([DEGREE] if self.degrees else [])]
        params += [MAX_FEATURES] if self.features else []
        if duplicates := [name for name in params if params.count(name) > 1]:
            raise UsageError(f"{duplicates[0]} is set twice. Give its values once, with commas.")
        filters = "dims", "reducers", "classifiers", "degrees", "vary", "features"
        if self.all:
            self._reject_options(["train", "dataset", "study", *filters], "does not go with --all")
        if self.experiment:
            self._reject_options(
                ["protocol"], "does not go with --experiment, which is its own protocol"
            )
        if not has_table:
            self._reject_options(
                [*TableOptions.__struct_fields__, *_TABLE_OPTIONS], "goes with --train"
            )
        else:
            self._reject_options(["dataset", "study"], "does not go with --train")
            if self.protocol == PAPER:
                raise UsageError(
                    "--protocol paper is for the papers' data. Leave it out for yours."
                )
        if self.study:
            self._reject_options(filters, "does not go with --study, which has its own")
            if self.protocol == HOLDOUT:
                raise UsageError("studies follow their paper's protocol. Leave out --protocol.")

    def _reject_options(self, names: Iterable[str], reason: str) -> None:
        """Raise UsageError, with `reason`, if any of the options in `names` is set."""
        for name in names:
            if is_frame(value := getattr(self, name)) or value:
                raise UsageError(f"{format_flag(name)} {reason}.")


def _format_arguments(values: Mapping[str, object]) -> Texts:
    """Return the command-line arguments that set the options to `values`."""
    arguments = []
    for name, value in values.items():
        flag = format_flag(name)
        if value is True:
            arguments.append(flag)
        elif isinstance(value, dict):
            arguments += [f"{flag}={key}={_format_values(items)}" for key, items in value.items()]
        elif isinstance(value, tuple) and name in TableOptions.__struct_fields__:
            # The option is repeated, because a column name may contain a comma.
            arguments += [f"{flag}={text}" for text in value]
        elif isinstance(value, tuple):
            arguments += [f"{flag}={','.join(map(str, value))}"] if value else []
        elif value is not None and value is not False:
            arguments.append(f"{flag}={value}")
    return tuple(arguments)


def _format_values(values: tuple[object, ...]) -> str:
    """Return `values` as text that `--set` parses back to the same values."""
    text = ",".join(
        str(value).lower() if isinstance(value, bool) else str(value) for value in values
    )
    if tuple(map(parse_toml_value, text.split(","))) == values:
        return text
    return json.dumps(values, separators=(",", "="))[1:-1]
