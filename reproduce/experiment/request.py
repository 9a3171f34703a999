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
_REDUCER_HELP = (
    f"Reduction methods to compare. Choose from {', '.join(REDUCERS)}, or give module:Class."
)
_CLASSIFIER_HELP = (
    f"Classifiers that score each reduction. Choose from {', '.join(CLASSIFIERS)}, or give "
    "module:Class."
)
_parse_sorted = partial(parse_integers, sort=True)
_parse_seeds = partial(parse_integers, minimum=0, sort=True)
Integers = tuple[int, ...]


def _parse_count(value: object) -> int:
    if not (text := str(value)).isdecimal() or int(text) > _MAX_PERMUTATIONS:
        raise UsageError(f"{value!r} is invalid. Give an integer from 0 to {_MAX_PERMUTATIONS:,}.")
    return int(text)


class Request(TableOptions, frozen=True, kw_only=True):
    """The options of `reproduce run`. An empty option takes its value from the experiment."""

    name: Annotated[
        Text,
        Option(
            "Name under which the results on your table are stored. Default: the training file's "
            "name without its suffix."
        ),
    ] = None
    all: Annotated[bool, Option("Run every table and study of both papers.", parse=parse_flag)] = (
        False
    )
    study: Annotated[
        Texts,
        Option(
            "Name of a study (an experiment beyond a paper's tables) to run, or all. "
            "`reproduce check` names the studies that its claims need.",
            "NAME",
            parse_names,
        ),
    ] = ()
    experiment: Annotated[
        Text,
        Option(
            "TOML file of data sets and methods to run. `reproduce show ist` prints one.", "FILE"
        ),
    ] = None
    protocol: Annotated[
        Text,
        Option(
            "How hyperparameters are selected: as the paper did, or only on validation samples "
            "(holdout). Default: paper for a built-in data set, and holdout for your table.",
            choices=(PAPER, HOLDOUT),
        ),
    ] = None
    dataset: Annotated[
        Text,
        Option(
            f"Data sets to run: {', '.join(CATALOGUE)}, all, or names from the experiment file.",
            "LIST",
        ),
    ] = None
    dims: Annotated[
        Integers,
        Option(
            "Numbers of dimensions to reduce the features to, such as 2,3 or 1-4.",
            "LIST",
            parse_integers,
        ),
    ] = ()
    reducers: Annotated[Texts, Option(_REDUCER_HELP, "LIST", parse_names)] = ()
    classifiers: Annotated[Texts, Option(_CLASSIFIER_HELP, "LIST", parse_names)] = ()
    features: Annotated[
        Integers,
        Option(
            "Sizes of the signatures to try. A signature is a small set of selected features. "
            "Default: 5,10,20,50.",
            "LIST",
            _parse_sorted,
        ),
    ] = ()
    set: Annotated[
        ParamGrid,
        Option(
            "Value of a hyperparameter, or several values to search, such as svm.C=1,10.",
            _GRID_METAVAR,
            parse_param_grid,
        ),
    ] = {}
    vary: Annotated[
        ParamGrid,
        Option(
            "Values of a hyperparameter to compare. Each value gets its own row in the table.",
            _GRID_METAVAR,
            parse_param_grid,
        ),
    ] = {}
    degrees: Annotated[
        Integers,
        Option(
            "Degrees to try for the polynomials that IST is trained with, such as 1,2,3.",
            "LIST",
            _parse_sorted,
        ),
    ] = ()
    metric: Annotated[
        Text,
        Option(
            "Metric by which models are selected and reported. The balanced error is the mean "
            "of the classes' error rates, and is the default if your classes are imbalanced.",
            choices=(ERROR, BALANCED),
        ),
    ] = None
    no_scale: Annotated[
        bool, Option("Do not standardize the numeric features of your table.", parse=parse_flag)
    ] = False
    normalize: Annotated[
        Text,
        Option(
            "Normalize each sample before any other preprocessing: by its total, or by the "
            "centred log-ratio (clr).",
            choices=("total", "clr"),
        ),
    ] = None
    positive: Annotated[
        Text, Option("Class that counts as positive for sensitivity, specificity and AUC.", "CLASS")
    ] = None
    permutations: Annotated[
        int | None,
        Option(
            "Number of label permutations in the significance test; 0 skips it. By default, the "
            "test runs if its estimated cost is low.",
            "N",
            _parse_count,
        ),
    ] = None
    seeds: Annotated[
        Integers,
        Option(
            "Random seeds. The results of several seeds are averaged. Default: 0.",
            "LIST",
            _parse_seeds,
            alias="seed",
        ),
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
            raise UsageError(
                "there is nothing to run. Give --dataset letter or --train my.csv, for example."
            )
        params = [*self.set, *self.vary, *([DEGREE] if self.degrees else [])]
        params += [MAX_FEATURES] if self.features else []
        if duplicates := [name for name in params if params.count(name) > 1]:
            raise UsageError(f"{duplicates[0]} is set twice. Give its values once, with commas.")
        filters = "dims", "reducers", "classifiers", "degrees", "vary", "features"
        if self.all:
            self._reject_options(
                ["train", "dataset", "study", *filters], "cannot be combined with --all"
            )
        if self.experiment:
            self._reject_options(
                ["protocol"], "cannot be combined with --experiment, which defines its own protocol"
            )
        if not has_table:
            self._reject_options(
                [*TableOptions.__struct_fields__, *_TABLE_OPTIONS], "requires --train"
            )
        else:
            self._reject_options(["dataset", "study"], "cannot be combined with --train")
            if self.protocol == PAPER:
                raise UsageError(
                    "--protocol paper applies only to the built-in data sets. Omit it with --train."
                )
        if self.study:
            self._reject_options(
                filters, "cannot be combined with --study, which defines what to run"
            )
            if self.protocol == HOLDOUT:
                raise UsageError("a study follows its paper's protocol. Omit --protocol.")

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
