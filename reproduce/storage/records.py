"""What the store's JSON files hold. A field's `name` is its key in the file."""

import functools
import platform
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import Annotated, Self

from msgspec import Meta, Struct, field

from reproduce.config.loading import ExperimentFile, load_builtin_experiments
from reproduce.config.schema import Experiment
from reproduce.io.schema import Column, Schema
from reproduce.model_selection.protocol import TestScheme
from reproduce.model_selection.task import Params, compute_fingerprint
from reproduce.stats.estimates import ERROR, Score

DONE, PENDING, FAILED, UNDEFINED = "done", "pending", "failed", "undefined"
SHORT_ID_LENGTH = 8
# A run's id or a record's key. It becomes a file name, so a stored one must not be a path.
Key = Annotated[str, Meta(pattern=r"\A\w+\Z")]


class Run(Struct, frozen=True, kw_only=True):
    """One experiment on one data set, with some seeds and the user's changes."""

    id: Key
    experiment_name: str
    experiment_text: str | None = None  # a copy of a user's experiment file
    experiment_path: str | None = None  # its path, as it was given
    protocol: str
    seeds: tuple[int, ...]
    changes: tuple[str, ...] = ()  # as options of `reproduce run`
    metric: str = ERROR
    test_scheme: TestScheme = field(default="given", name="testing")
    n_folds: int = 5
    n_blocks: int = field(default=0, name="n_runs")  # if the folds consist of contiguous blocks
    one_standard_error_rule: bool = field(default=True, name="prefers_simple")

    dataset: str
    title: str
    digest: str
    n_train: int
    n_test: int
    n_features: int
    n_classes: int
    min_train_size: int = field(default=0, name="fewest_rows")  # over all splits
    scaled: bool = False
    # Only a user's table has the next seven.
    normalize: str | None = None  # within each sample
    positive: str | None = None  # the class that the user named as such
    analysis_key: Key | None = None  # of the record that analyzes the selected model
    path: str | None = None  # of the training file, relative to the results directory
    files: dict[str, str] = {}  # the SHA-256 of every input file, by such a path
    schema: Schema | None = None
    messages: tuple[str, ...] = field(default=(), name="account")  # on how it was read

    code_hashes: dict[str, str] = field(default={}, name="code")  # of custom estimators, latest
    started: str = ""
    finished: str = ""  # when a command on this run last completed

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def short_id(self) -> str:
        return self.id[:SHORT_ID_LENGTH]

    @property
    def seed(self) -> int:
        """The first seed, whose model is stored."""
        return self.seeds[0]

    @property
    def features(self) -> list[Column]:
        """The schema's features. Built-in data has none."""
        return self.schema.features if self.schema else []

    @property
    def experiment_file(self) -> ExperimentFile:
        name, text = self.experiment_name, self.experiment_text
        if text is None:
            return load_builtin_experiments()[name]
        return ExperimentFile(name=name, text=text, path=Path(self.experiment_path or name))

    @property
    def experiment(self) -> Experiment:
        return self.experiment_file.experiment


class RunQuery(Struct, frozen=True, kw_only=True):
    """A filter on stored runs. None matches any value."""

    dataset: str | None = None  # a name, or several with commas
    protocol: str | None = None
    seed: int | None = None
    id_prefixes: tuple[str, ...] = ()

    def matches_dataset(self, name: str) -> bool:
        return self.dataset is None or name in (self.dataset, *self.dataset.split(","))

    def matches_run(self, run: Run) -> bool:
        return (
            self.matches_dataset(run.dataset)
            and self.protocol in (None, run.protocol)
            and (self.seed is None or run.seeds == (self.seed,))
            and run.id.startswith(self.id_prefixes or "")
        )


class Repeat(Struct, frozen=True, kw_only=True):
    """The result of one task: a configuration under one seed and one fold assignment."""

    scores: dict[str, Score]  # by metric
    params: Params = field(name="settings")  # of the final model
    fold_params: tuple[Params, ...] = ()  # what each outer fold's search selected
    metrics: dict[str, object]  # reported by its steps; see docs/architecture.md
    score: Key  # the key of the task's record, which has the predictions
    transformer_keys: tuple[Key, ...] = field(default=(), name="fits")
    model_keys: tuple[Key, ...] = field(default=(), name="model")  # with the classifier's
    training_data_key: Key | None = field(default=None, name="fitted_rows")

    @property
    def record_keys(self) -> list[str]:
        keys = self.score, *self.transformer_keys, *self.model_keys, self.training_data_key
        return list(filter(None, keys))


class Configuration(Struct, frozen=True, kw_only=True):
    """A reducer, a dimension and a classifier in a run, with its repeats once they are done."""

    reducer: str
    dim: int  # without a reducer, the number of features
    classifier: str
    study: str | None = None
    variant: Params = {}  # the values that the study, or --vary, gives it

    status: str = PENDING
    reason: str | None = None  # of a failure, or for being undefined
    command: str  # computes it
    param_grid: dict[str, tuple[object, ...]] = field(default={}, name="searched")
    chosen_on_test: tuple[str, ...] = ()  # keys of `param_grid`
    revisions: dict[str, int] = {}  # by method
    evaluation_revision: int = 1
    complexity: int = 0  # the one-standard-error rule prefers the lowest
    code_hashes: dict[str, str] = field(default={}, name="code")  # by custom estimator
    timed: bool = False
    changed: bool = False  # whether it departs from the experiment although its run does not
    repeats: tuple[Repeat, ...] = ()

    def __hash__(self) -> int:
        return hash((self.reducer, self.dim, self.classifier))

    @property
    def key(self) -> str:
        """What identifies it within its run, and names its file."""
        identity = self.reducer, self.dim, self.classifier, self.study, self.variant
        return compute_fingerprint(identity)

    @property
    def error(self) -> float:
        """The unweighted test error in %, as the mean over the repeats."""
        return fmean(repeat.scores[ERROR].value for repeat in self.repeats)


class Provenance(Struct, frozen=True, kw_only=True):
    versions: dict[str, str]
    platform: str
    created: str

    @classmethod
    def from_environment(cls) -> Self:
        return cls(
            versions=_get_versions(),
            platform=f"{platform.system()} {platform.machine()}",
            created=datetime.now(UTC).isoformat(timespec="seconds"),
        )


@functools.cache
def _get_versions() -> dict[str, str]:
    from importlib import metadata  # only a computation needs it

    packages = "reproduce", "numpy", "scipy", "scikit-learn", "numba"
    return {"python": platform.python_version()} | {k: metadata.version(k) for k in packages}


class Record(Struct, frozen=True, kw_only=True):
    """A finished task, a fitted step, the training data of a model, or an analysis."""

    description: dict[str, object] = field(name="task")  # of what was computed; `key` hashes it
    provenance: Provenance
    repeat: Repeat | None = field(default=None, name="outcome")  # of a task
    # Of a fitted step:
    method: str | None = None
    parameters: dict[str, object] = {}
    metrics: dict[str, object] = {}  # an analysis has its values here, other than arrays
    refit: bool = False  # it has no arrays, and is refitted on the stored training data
    # Not written to the JSON file:
    key: str = ""
    npz: bytes = b""
    estimator: str | None = None  # a migration's "module:name", which replaces the method's class
