"""The types of the store's JSON files. A field's `name` is its key in the file."""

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
    experiment_text: str | None = None  # This is a copy of a user's experiment file.
    experiment_path: str | None = None  # This is that file's path, as the user gave it.
    protocol: str
    seeds: tuple[int, ...]
    changes: tuple[str, ...] = ()  # The changes are arguments of `reproduce run`.
    metric: str = ERROR
    test_scheme: TestScheme = field(default="given", name="testing")
    n_folds: int = 5
    # The number of contiguous blocks of rows that the folds consist of, or 0 for random folds.
    n_blocks: int = field(default=0, name="n_runs")
    one_standard_error_rule: bool = field(default=True, name="prefers_simple")

    dataset: str
    title: str
    digest: str
    n_train: int
    n_test: int
    n_features: int
    n_classes: int
    # The size of the smallest training set of any split.
    min_train_size: int = field(default=0, name="fewest_rows")
    scaled: bool = False
    # The fields from `normalize` to `messages` apply only to a user's table.
    normalize: str | None = None  # This normalization is applied within each sample.
    positive: str | None = None  # The user named this class as the positive one.
    analysis_key: Key | None = None  # This record has the analysis of the selected model.
    path: str | None = None  # The training file's path is relative to the results directory.
    files: dict[str, str] = {}  # This has the SHA-256 of every input file, by its relative path.
    schema: Schema | None = None
    # These messages tell the user how the table was read.
    messages: tuple[str, ...] = field(default=(), name="account")

    # The latest hash of each custom estimator's source code.
    code_hashes: dict[str, str] = field(default={}, name="code")
    started: str = ""
    finished: str = ""  # This is the time when a command on this run last completed.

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
    def preprocessor_normalizes(self) -> bool:
        """Whether the preprocessor applies `normalize`. Paired data is normalized as it is read."""
        return bool(self.normalize) and not (self.schema and self.schema.is_paired)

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

    dataset: str | None = None  # This is a name, or several separated by commas.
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

    scores: dict[str, Score]  # The keys are metric names.
    params: Params = field(name="settings")  # These are the final model's hyperparameters.
    fold_params: tuple[Params, ...] = ()  # Each outer fold's search selected these.
    metrics: dict[str, object]  # The pipeline's steps report these; see docs/architecture.md.
    score: Key  # This is the key of the task's record, which has the predictions.
    transformer_keys: tuple[Key, ...] = field(default=(), name="fits")
    # The keys of the stored model's steps, including the classifier.
    model_keys: tuple[Key, ...] = field(default=(), name="model")
    training_data_key: Key | None = field(default=None, name="fitted_rows")

    @property
    def record_keys(self) -> list[str]:
        keys = self.score, *self.transformer_keys, *self.model_keys, self.training_data_key
        return list(filter(None, keys))


class Configuration(Struct, frozen=True, kw_only=True):
    """A reducer, a dimension and a classifier in a run, with its repeats once they are done."""

    reducer: str
    dim: int  # Without a reducer, this is the number of features.
    classifier: str
    study: str | None = None
    variant: Params = {}  # A study or --vary sets these parameter values.
    study_seeds: tuple[int, ...] = ()  # A study may have more seeds than its run.

    status: str = PENDING
    reason: str | None = None  # This says why the configuration failed or is undefined.
    command: str  # This command computes the configuration.
    param_grid: dict[str, tuple[object, ...]] = field(default={}, name="searched")
    chosen_on_test: tuple[str, ...] = ()  # The test error selected these keys of `param_grid`.
    revisions: dict[str, int] = {}  # The keys are method names.
    evaluation_revision: int = 1
    complexity: int = 0  # The one-standard-error rule prefers the lowest complexity.
    # The hash of each custom estimator's source code.
    code_hashes: dict[str, str] = field(default={}, name="code")
    timed: bool = False
    # Whether the configuration departs from the experiment, although its run is unchanged.
    changed: bool = False
    repeats: tuple[Repeat, ...] = ()

    def __hash__(self) -> int:
        return hash((self.reducer, self.dim, self.classifier))

    @property
    def key(self) -> str:
        """The identifier of the configuration within its run, which is also its file's name."""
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
    from importlib import metadata  # This import is slow, and only a computation needs it.

    packages = "reproduce", "numpy", "scipy", "scikit-learn", "numba"
    return {"python": platform.python_version()} | {k: metadata.version(k) for k in packages}


class Record(Struct, frozen=True, kw_only=True):
    """A finished task, a fitted step, the training data of a model, or an analysis."""

    # This describes what was computed, and `key` is its hash.
    description: dict[str, object] = field(name="task")
    provenance: Provenance
    # Only a task's record has a repeat.
    repeat: Repeat | None = field(default=None, name="outcome")
    # The next four fields describe a fitted step.
    method: str | None = None
    parameters: dict[str, object] = {}
    metrics: dict[str, object] = {}  # An analysis stores its values here too, except for arrays.
    # If True, the step has no arrays, and is refitted on the stored training data.
    refit: bool = False
    # The remaining fields are not written to the JSON file.
    key: str = ""
    npz: bytes = b""
    # A migration may set this import path, which replaces the method's class.
    estimator: str | None = None
