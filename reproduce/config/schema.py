"""What an experiment file may say. docs/experiment-files.md describes each key."""

from typing import Literal

from msgspec import Struct, field

from reproduce.config.claims import Claim
from reproduce.model_selection.protocol import Count, CVSpec, Protocol, TestScheme
from reproduce.model_selection.task import ParamGrid, Params, expand_grid
from reproduce.options import TableOptions

NO_REDUCER = "none"  # the name of the reducer that keeps all features
DEFAULT_VALUE = "default"  # among the values in `vary`: leave the parameter as it is

Names = tuple[str, ...]
Dims = tuple[Count, ...] | Literal["auto", "classes", "few", "simplex"]
MetricName = Literal["auto", "error", "balanced"]
# By method and parameter. A list is a grid, and a table gives values by nearest dimension.
Settings = dict[str, dict[str, object]]
# By classifier, reducer and dimension.
PublishedFigures = dict[str, dict[str, dict[Count, float]]]


class CustomEstimator(Struct, frozen=True, kw_only=True):
    build: str  # "module:name" of a class, or of a function that returns an estimator
    title: str | None = None
    dim_parameter: str = "n_components"


class Block(Struct, frozen=True, kw_only=True):
    """Reducers × dimensions × classifiers that share their settings."""

    reducers: Names
    classifiers: Names
    dims: Dims | None = None  # by default, the data set's dimensions
    datasets: Names | None = None  # by default, all data sets but those in `skip`
    skip: Names = ()
    # A narrower table gets these reducers only on request. With infinity, every table does.
    min_columns: int | float = 0
    settings: Settings = {}
    apart: str | None = None  # the reason why these reducers are not compared with the others
    joint: str | None = None  # the classifier that these reducers train jointly
    vary: ParamGrid = {}  # each combination of these values adds a row to the table

    @property
    def variants(self) -> list[Params]:
        """The values that distinguish each row. The row with none has the published figures."""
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
    timed: bool = False  # durations are results, so nothing else may run meanwhile
    separate: bool = False  # fit the table's `joint` classifier after the reducer, like any other


class Study(Struct, frozen=True, kw_only=True):
    title: str
    blocks: tuple[StudyBlock, ...]

    @property
    def datasets(self) -> Names:
        return tuple(dict.fromkeys(name for block in self.blocks for name in block.datasets))


class DatasetSpec(TableOptions, frozen=True, kw_only=True):
    """A built-in data set or, given `train`, the author's own files."""

    train: str | None = None  # this path and the next two are relative to the experiment file
    test: str | None = None
    samples: str | None = None
    scale: bool = True

    dims: Dims = "auto"
    prepare: Names = ()
    split: CVSpec | None = None
    metric: MetricName | None = None
    settings: Settings = {}

    compare_with: str | None = None  # a built-in paper, whose figures stand in for the next three
    published: PublishedFigures = {}
    published_deviation: PublishedFigures = {}
    published_basis: PublishedFigures = {}


class PaperTable(Struct, frozen=True, kw_only=True):
    """One of a paper's own tables."""

    label: str
    caption: str
    shows: Literal["sizes", "baselines", "errors"] = "errors"
    datasets: Names
    classifier: str | None = None


class Cause(Struct, frozen=True, kw_only=True):
    """An explanation of differences from a paper. A result takes the first that covers it."""

    title: str
    text: str
    study: str | None = None  # the study that gives the evidence
    datasets: Names | None = None
    reducers: Names | None = None
    dims: tuple[Count, ...] | None = None
    classifiers: Names | None = None
    verdict: Literal["lower", "higher"] | None = None


class Experiment(Struct, frozen=True, kw_only=True):
    title: str
    authors: str = ""
    method: str | None = None  # the reducer that the paper proposes

    datasets: dict[str, DatasetSpec] = {}
    methods: dict[str, CustomEstimator] = {}
    blocks: tuple[Block, ...]
    settings: Settings = {}
    split: CVSpec = CVSpec()
    metric: MetricName = "auto"
    # Its loss selects the reducers' hyperparameters. By default, each configuration uses its own.
    tuning_classifier: str | None = field(default=None, name="judge")
    chosen_on_test: Names = ()
    recommend: bool = False
    # Its score plot comes first if the recommended model has no reducer.
    plot_reducer: str | None = field(default=None, name="picture")
    studies: dict[str, Study] = {}

    layout: Literal["grid", "list"] = "grid"
    bold: Literal["tied", "lowest"] = "tied"
    tables: tuple[PaperTable, ...] = ()
    claims: tuple[Claim, ...] = ()
    causes: tuple[Cause, ...] = ()

    def get_dataset(self, dataset: str) -> DatasetSpec:
        """Return what the experiment says of a data set, or the defaults if it says nothing."""
        return self.datasets.get(dataset, DatasetSpec())

    def get_cv(self, dataset: str) -> CVSpec:
        return self.get_dataset(dataset).split or self.split

    def make_protocol(
        self, dataset: str, test_scheme: TestScheme, metric: str, *, is_candidate: bool
    ) -> Protocol:
        """Return a task's protocol. `is_candidate` says whether it could be recommended."""
        protocol = Protocol(test_scheme=test_scheme, cv=self.get_cv(dataset), metric=metric)
        return protocol.with_model_selection() if self.recommend and is_candidate else protocol

    def get_blocks(self, dataset: str) -> list[Block]:
        return [block for block in self.blocks if block.has_dataset(dataset)]

    @property
    def is_paper(self) -> bool:
        """Whether the experiment has claims or published figures to compare with."""
        return bool(self.claims) or any(entry.published for entry in self.datasets.values())
