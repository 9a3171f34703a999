"""The schema of an experiment file. docs/experiment-files.md describes each key."""

from typing import Literal

from msgspec import Struct, field

from reproduce.config.claims import Claim
from reproduce.model_selection.protocol import Count, CVSpec, Protocol, TestScheme
from reproduce.model_selection.task import ParamGrid, Params, expand_grid
from reproduce.options import TableOptions

NO_REDUCER = "none"  # This reducer name means that all features are kept.
DEFAULT_VALUE = "default"  # As a value in `vary`, this leaves the parameter unchanged.

Names = tuple[str, ...]
Dims = tuple[Count, ...] | Literal["auto", "classes", "ends", "few", "simplex"]
MetricName = Literal["auto", "error", "balanced"]
# Values by method name and parameter name. A list is a grid to search. A TOML table maps dimensions
# to values, and the nearest dimension applies.
Settings = dict[str, dict[str, object]]
# A paper's numbers, indexed by classifier, reducer and dimension.
PublishedFigures = dict[str, dict[str, dict[Count, float]]]


class CustomEstimator(Struct, frozen=True, kw_only=True):
    # The import path, "module:name", of a class or of a function that returns an estimator.
    build: str
    title: str | None = None
    dim_parameter: str = "n_components"


class Block(Struct, frozen=True, kw_only=True):
    """All combinations of some reducers, dimensions and classifiers, which share their settings."""

    reducers: Names
    classifiers: Names
    dims: Dims | None = None  # The default is the data set's dimensions.
    datasets: Names | None = None  # The default is every data set that is not in `skip`.
    skip: Names = ()
    # On data with fewer features than this, these reducers run only if they are requested. With
    # infinity, they always have to be requested.
    min_columns: int | float = 0
    settings: Settings = {}
    apart: str | None = None  # This says why these reducers are not compared with the others.
    joint: str | None = None  # These reducers are trained jointly with this classifier.
    vary: ParamGrid = {}  # Each combination of these values adds a row to the table.

    @property
    def variants(self) -> list[Params]:
        """The parameter values of each row. Published errors apply to the row that has none."""
        return [
            {name: value for name, value in variant.items() if value != DEFAULT_VALUE}
            for variant in expand_grid(self.vary)
        ]

    def has_dataset(self, dataset: str) -> bool:
        return dataset not in self.skip and (self.datasets is None or dataset in self.datasets)


class StudyBlock(Struct, frozen=True, kw_only=True):
    """Some of the table's configurations, repeated for each combination of the values in `vary`."""

    datasets: Names
    reducers: Names
    classifiers: Names | None = None
    dims: Dims | None = None
    settings: Settings = {}
    vary: ParamGrid = {}
    timed: bool = False  # If True, durations are measured, so no other task runs concurrently.
    # If True, the `joint` classifier is fitted after the reducer, like any other classifier.
    separate: bool = False
    # If True, no step is random, so the first seed's result stands for every seed.
    deterministic: bool = False


class Study(Struct, frozen=True, kw_only=True):
    title: str
    blocks: tuple[StudyBlock, ...]
    min_seed_count: Count = field(default=1, name="seeds")

    def extend_seeds(self, seeds: tuple[int, ...]) -> tuple[int, ...]:
        """Return a run's ascending `seeds`, and the next integers until there are enough."""
        n_missing = self.min_seed_count - len(seeds)
        return (*seeds, *range(seeds[-1] + 1, seeds[-1] + 1 + n_missing))

    @property
    def datasets(self) -> Names:
        return tuple(dict.fromkeys(name for block in self.blocks for name in block.datasets))


class DatasetSpec(TableOptions, frozen=True, kw_only=True):
    """The settings of a built-in data set or, if `train` is given, of the user's files."""

    # The paths `train`, `test` and `samples` are relative to the experiment file.
    train: str | None = None
    test: str | None = None
    samples: str | None = None
    scale: bool = True

    dims: Dims = "auto"
    prepare: Names = ()
    split: CVSpec | None = None
    metric: MetricName | None = None
    settings: Settings = {}

    # The name of a built-in paper, whose numbers replace the three `published` fields.
    compare_with: str | None = None
    published: PublishedFigures = {}
    published_deviation: PublishedFigures = {}
    published_basis: PublishedFigures = {}


class PaperTable(Struct, frozen=True, kw_only=True):
    """A table as it appears in the paper."""

    label: str
    caption: str
    shows: Literal["sizes", "baselines", "errors"] = "errors"
    datasets: Names
    classifier: str | None = None


class Cause(Struct, frozen=True, kw_only=True):
    """An explanation of differences from a paper. A result takes the first that covers it."""

    title: str
    text: str
    study: str | None = None  # This study provides the evidence for the explanation.
    datasets: Names | None = None
    reducers: Names | None = None
    dims: tuple[Count, ...] | None = None
    classifiers: Names | None = None
    verdict: Literal["lower", "higher"] | None = None


class Experiment(Struct, frozen=True, kw_only=True):
    title: str
    authors: str = ""
    method: str | None = None  # This is the reducer that the paper proposes.

    datasets: dict[str, DatasetSpec] = {}
    methods: dict[str, CustomEstimator] = {}
    blocks: tuple[Block, ...]
    settings: Settings = {}
    split: CVSpec = CVSpec()
    metric: MetricName = "auto"
    # This classifier's validation loss selects the reducers' hyperparameters. By default, each
    # configuration uses its own classifier.
    tuning_classifier: str | None = field(default=None, name="judge")
    chosen_on_test: Names = ()
    recommend: bool = False
    # This reducer's score plot comes first if the recommended model has no reducer.
    plot_reducer: str | None = field(default=None, name="picture")
    studies: dict[str, Study] = {}
    # This study repeats the tables at more seeds. Once it has run, it decides the tables' claims.
    seed_study: str | None = None

    layout: Literal["grid", "list"] = "grid"
    bold: Literal["tied", "lowest"] = "tied"
    tables: tuple[PaperTable, ...] = ()
    claims: tuple[Claim, ...] = ()
    causes: tuple[Cause, ...] = ()

    def get_dataset(self, dataset: str) -> DatasetSpec:
        """Return the settings of `dataset`, or the defaults if the experiment does not list it."""
        return self.datasets.get(dataset, DatasetSpec())

    def get_cv(self, dataset: str) -> CVSpec:
        """Return the cross-validation settings of `dataset`, which default to the experiment's."""
        return self.get_dataset(dataset).split or self.split

    def make_protocol(
        self, dataset: str, test_scheme: TestScheme, metric: str, *, is_candidate: bool
    ) -> Protocol:
        """Return a task's protocol. `is_candidate` says whether it could be recommended."""
        protocol = Protocol(test_scheme=test_scheme, cv=self.get_cv(dataset), metric=metric)
        return protocol.with_model_selection() if self.recommend and is_candidate else protocol

    def get_blocks(self, dataset: str) -> list[Block]:
        """Return the blocks that apply to `dataset`."""
        return [block for block in self.blocks if block.has_dataset(dataset)]

    @property
    def is_paper(self) -> bool:
        """Whether the experiment has claims or published figures to compare with."""
        return bool(self.claims) or any(entry.published for entry in self.datasets.values())
