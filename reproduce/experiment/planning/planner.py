"""From a run and a request to configurations and their tasks."""

import dataclasses
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from reproduce.config.loading import HOLDOUT, find_paper
from reproduce.config.schema import DEFAULT_VALUE, NO_REDUCER, Block, Dims, Settings
from reproduce.errors import UsageError
from reproduce.experiment.planning.params import apply_settings, group_by_method, prune_grid
from reproduce.experiment.request import Request
from reproduce.io.schema import TableRows
from reproduce.methods.code_hash import hash_estimator_code
from reproduce.methods.registry import (
    MAX_FEATURES,
    PREPARE,
    SPARSE_IST,
    find_method,
    split_reducer,
)
from reproduce.model_selection.method import DataShape, Method
from reproduce.model_selection.protocol import Protocol
from reproduce.model_selection.task import (
    EVALUATION_REVISION,
    FoldAssignment,
    Params,
    Step,
    Task,
    expand_grid,
    get_param_grid,
)
from reproduce.storage.records import UNDEFINED, Configuration, Run

if TYPE_CHECKING:
    from reproduce.io.dataset import Dataset

SEED = "seed"  # among the parameters that a study varies: an offset to the run's seed
_DIM_LADDER = 1, 2, 4, 8, 16, 32


@dataclass(frozen=True)
class Plan:
    """A run's table or one of its studies. A Planner fills in the configurations."""

    run: Run
    load_dataset: Callable[[], "Dataset"]  # called only if a task must be computed
    preprocessing: tuple[str, ...] = ()  # the first steps of every pipeline
    table_rows: TableRows | None = None  # to store beside the results
    # Each configuration has a task for each repeat, or no task if it is undefined.
    configurations: Sequence[tuple[Configuration, tuple[Task, ...]]] = ()

    @property
    def all_tasks(self) -> list[Task]:
        return [task for _, tasks in self.configurations for task in tasks]


class Planner:
    def __init__(self, plan: Plan, request: Request) -> None:
        self.plan, self.run, self.request = plan, plan.run, request
        self.experiment = plan.run.experiment
        self.dataset_spec = self.experiment.get_dataset(self.run.dataset)
        self.blocks = self.experiment.get_blocks(self.run.dataset)
        if not self.blocks:
            name = self.run.experiment_name
            raise UsageError(f"{name} has no block for {self.run.dataset}. Add one.")
        self._max_dim = max(1, min(self.run.n_features, self.run.min_train_size - 1))
        self._nonce, self._hash_code = uuid.uuid4().hex, cache(hash_estimator_code)

    def plan_table(self) -> Plan:
        """Return the plan of the experiment's blocks, narrowed or extended by the request."""
        self._validate_dims()
        request, planned = self.request, dict[str, tuple[Configuration, tuple[Task, ...]]]()
        named = [*request.reducers, *([SPARSE_IST] if request.features else [])]
        added = [r for r in named if not any(r in b.reducers for b in self.blocks)]
        for block in [*self.blocks, *map(self._find_block, added)]:
            is_narrow = self.run.n_features < block.min_columns
            requested = (
                NO_REDUCER,
                *named,
                *(() if request.reducers or is_narrow else block.reducers),
            )
            reducers = [name for name in block.reducers if name in requested]
            for reducer, classifier in product(reducers, request.classifiers or block.classifiers):
                methods = {PREPARE, *self.dataset_spec.prepare, *split_reducer(reducer), classifier}
                dims = self._list_dims(reducer, request.dims or block.dims)
                variants = self._list_variants(block), expand_grid(request.vary)
                for fixed, varied, dim in product(*variants, dims):
                    values = (fixed | varied).items()
                    variant = {k: v for k, v in values if k.rpartition(".")[0] in methods}
                    # A signature has no more dimensions than features.
                    dim = min(dim, cast(int, variant.get(MAX_FEATURES, dim)))
                    configuration = self._make_configuration(reducer, dim, classifier, variant)
                    planned.setdefault(
                        configuration.key, self._plan_tasks(configuration, block, {})
                    )
        return dataclasses.replace(self.plan, configurations=list(planned.values()))

    def plan_study(self, name: str) -> Plan:
        planned, seeds = [], self.experiment.studies[name].extend_seeds(self.run.seeds)
        for study in self.experiment.studies[name].blocks:
            reducers = study.reducers if self.run.dataset in study.datasets else ()
            for reducer, variant in product(reducers, expand_grid(study.vary)):
                block = self._find_block(reducer)
                block = replace(block, joint=None) if study.separate else block
                dims = self._list_dims(reducer, study.dims or block.dims)
                for dim, classifier in product(dims, study.classifiers or block.classifiers):
                    configuration = self._make_configuration(
                        reducer, dim, classifier, variant, name
                    )
                    configuration = replace(configuration, timed=study.timed, study_seeds=seeds)
                    configuration, tasks = self._plan_tasks(configuration, block, study.settings)
                    if study.deterministic:
                        tasks = tasks[: len(tasks) // len(seeds)] * len(seeds)
                    planned.append((configuration, tasks))
        return dataclasses.replace(self.plan, configurations=planned)

    def find_task(self, stored: Configuration) -> Task | None:
        """Return the task that computed the first repeat of `stored`, by planning it again.

        Return None if no planned task has the stored key, as happens when its code has changed.
        """
        blocks = [block for block in self.blocks if stored.reducer in block.reducers]
        blocks = blocks or [self._find_block(stored.reducer)]
        tasks = (task for block in blocks for task in self._plan_tasks(stored, block, {})[1])
        return next((task for task in tasks if task.key == stored.repeats[0].score), None)

    def _list_variants(self, block: Block) -> list[Params]:
        """Return the variants of `block`. The request's values for a parameter take precedence."""
        vary = {k: values for k, values in block.vary.items() if k not in self.request.param_grid}
        if self.request.features:
            vary[MAX_FEATURES] = self.request.features
        elif MAX_FEATURES in vary:
            sizes, n_features = vary[MAX_FEATURES], self.run.n_features
            smaller = tuple(n for n in sizes if not isinstance(n, int) or n < n_features)
            vary[MAX_FEATURES] = smaller or sizes[:1]
        return replace(block, vary=vary).variants

    def _find_block(self, reducer: str) -> Block:
        """Return the block that has `reducer`, preferring one that is not set apart.

        If the experiment lacks `reducer`, return a copy of such a block with only that reducer.
        """
        matches = [block for block in self.blocks if reducer in block.reducers]
        reducing = [block for block in self.blocks if set(block.reducers) != {NO_REDUCER}]
        block = min(matches or reducing or self.blocks, key=lambda block: bool(block.apart))
        if matches:
            return block
        return replace(block, reducers=(reducer,), settings={}, joint=None, vary={})

    def _validate_dims(self) -> None:
        run = self.run
        if max(self.request.features, default=0) > run.n_features:
            raise UsageError(
                f"{run.dataset} has {run.n_features} features. Give --features up to that number."
            )
        for dim in self.request.dims:
            if dim > self._max_dim:
                limit = f"fits on {run.min_train_size} samples"
                limit = f"{run.n_features} features" if dim > run.n_features else limit
                raise UsageError(
                    f"{run.dataset} has {limit}, so it cannot be reduced to {dim}. "
                    f"Give --dims from 1 to {self._max_dim}."
                )

    def _list_dims(self, reducer: str, dims: Dims | None) -> list[int]:
        """Return the dimensions to run `reducer` at. `dims` lists them, or names a rule.

        For K classes, the rule "simplex" gives K − 1. The rule "ends" adds 2 to that, and the
        other rules add powers of two.
        """
        if reducer == NO_REDUCER:
            return [self.run.n_features]
        if isinstance(dims := dims or self.dataset_spec.dims, tuple):
            return list(dict.fromkeys(dims))
        simplex_dim = self.run.n_classes - 1
        limit = min(_DIM_LADDER[-1], self._max_dim, max(2, self.run.n_features - 1))
        if dims == "ends":
            return sorted({min(2, limit), min(simplex_dim, limit)})
        ends = {"auto": max(8, 2 * simplex_dim), "classes": max(2, simplex_dim), "few": 8}
        powers = (dim for dim in _DIM_LADDER if dim <= min(ends.get(dims, 0), limit))
        return sorted({*powers, min(simplex_dim, limit)})

    def _make_configuration(
        self, reducer: str, dim: int, classifier: str, variant: Params, study: str | None = None
    ) -> Configuration:
        return Configuration(
            reducer=reducer,
            dim=dim,
            classifier=classifier,
            study=study,
            variant=variant,
            command=self._format_command(study),
            evaluation_revision=EVALUATION_REVISION,
        )

    def _plan_tasks(
        self, configuration: Configuration, block: Block, study_settings: Settings
    ) -> tuple[Configuration, tuple[Task, ...]]:
        """Return the configuration with its grid and revisions, and a task for each repeat."""
        experiment, run, dim = self.experiment, self.run, configuration.dim
        layers = self._list_settings(configuration.variant, block.settings, study_settings)
        reducers = split_reducer(configuration.reducer)
        # An unreduced classifier that cannot be stored is a baseline, and is never recommended.
        is_candidate = bool(reducers) or self._get_method(configuration.classifier).is_storable
        protocol = experiment.make_protocol(
            run.dataset, run.test_scheme, run.metric, is_candidate=is_candidate
        )
        make_step = partial(self._make_step, protocol=protocol, layers=layers, dim=dim)
        transformers = list(
            map(make_step, [*self.plan.preprocessing, *self.dataset_spec.prepare, *reducers])
        )
        if reducers:
            last = transformers[-1]
            if reason := self._explain_undefined(last.method, dim):
                return replace(configuration, status=UNDEFINED, reason=reason), ()
            last = dataclasses.replace(last, params={**last.params, last.method.dim_parameter: dim})
            is_first = len(transformers) == len(self.plan.preprocessing) + 1
            shape = DataShape(run.n_train, run.n_features, run.n_classes)
            is_nested = last.method.is_nested and last.method.is_nested(last.params, shape)
            if is_nested and is_first and protocol.shares_fits:
                nested_dim = max(dim, *self._list_dims(configuration.reducer, "few"))
                last = dataclasses.replace(last, nested_dim=nested_dim)
            shape = shape._replace(n_samples=run.min_train_size)
            transformers[-1] = prune_grid(last, shape, self.request.param_grid)
        classifier = (
            None if configuration.classifier == block.joint else make_step(configuration.classifier)
        )
        tuning_classifier = (
            make_step(experiment.tuning_classifier) if experiment.tuning_classifier else classifier
        )
        steps = [*transformers, *filter(None, [classifier])]
        grid = get_param_grid(*steps)
        # The test set never selects among the values of --set, but may among those of --degrees.
        on_test = tuple(
            k for k in grid if k in experiment.chosen_on_test and k not in self.request.set
        )
        cv, seed_offset = protocol.cv, configuration.variant.get(SEED, 0)
        assert isinstance(seed_offset, int)
        tasks = tuple(
            Task(
                assignment=FoldAssignment(
                    dataset=run.dataset,
                    digest=run.digest,
                    seed=seed + seed_offset,
                    repeat=repeat,
                    first=cv.first,
                    revision=EVALUATION_REVISION,
                ),
                protocol=protocol,
                transformers=tuple(transformers),
                dim=dim if reducers else None,
                classifier=classifier,
                tuning_classifier=tuning_classifier,
                chosen_on_test=on_test,
                timed=configuration.timed,
                stores_model=is_candidate
                and not configuration.study
                and (seed, repeat) == (run.seed, 0),
            )
            for seed, repeat in product(configuration.study_seeds or run.seeds, range(cv.repeats))
        )
        configuration = replace(
            configuration,
            param_grid=grid,
            chosen_on_test=on_test,
            complexity=sum(step.method.complexity for step in steps[-1 - len(reducers) :]),
            revisions={step.name: step.method.revision for step in steps},
            code_hashes={
                s.name: self._hash_code(s.method.estimator) for s in steps if s.method.is_custom
            },
        )
        return configuration, tasks

    def _explain_undefined(self, method: Method, dim: int) -> str | None:
        if method.is_limited_by_classes and dim >= self.run.n_classes:
            return f"{method.title} gives fewer dimensions than the {self.run.n_classes} classes"
        if method.is_linear and dim > self._max_dim:
            return f"A linear reducer has too few features or rows for more than {self._max_dim}"
        return None

    def _list_settings(self, variant: Params, *block_settings: Settings) -> list[Settings]:
        """Return the layers of settings for `variant`, the most general first."""
        run, request = self.run, self.request
        categorical = [i for i, feature in enumerate(run.features) if feature.role == "category"]
        covariates = [i for i, feature in enumerate(run.features) if feature.is_covariate]
        normalization: Params = {"normalize": run.normalize, "covariates": [covariates]}
        return [
            {PREPARE: {"categorical": [categorical], "standardise": run.scaled}},
            {PREPARE: normalization if run.preprocessor_normalizes else {}},
            self.experiment.settings,
            self.dataset_spec.settings,
            *block_settings,
            group_by_method({k: v for k, v in request.param_grid.items() if k not in request.vary}),
            group_by_method(
                {k: [v] for k, v in variant.items() if k != SEED and v != DEFAULT_VALUE}
            ),
        ]

    def _get_method(self, name: str) -> Method:
        method = find_method(name, self.experiment)
        assert method, "names are validated before planning"
        return method

    def _make_step(self, name: str, protocol: Protocol, layers: list[Settings], dim: int) -> Step:
        """Return the step with its parameters. Only a grid that no layer gives may be extended."""
        method = self._get_method(name)
        step = Step(name=name, method=method, nonce=self._nonce if method.is_custom else None)
        step = apply_settings(step, layers, dim)
        given = {key for layer in layers for key in layer.get(name, ())}
        extended = step.param_grid.keys() - given if protocol.extends_grids else ()
        return dataclasses.replace(
            step, bounds={k: v for k, v in method.bounds.items() if k in extended}
        )

    def _format_command(self, study: str | None) -> str:
        """Return the command that computes only this run's table, or one of its studies."""
        run, paper = self.run, find_paper(self.run.dataset)
        is_default = run.experiment_name == (paper.name if paper else HOLDOUT)
        return replace(
            self.request,
            all=False,
            study=(study,) if study else (),
            experiment=None if is_default else run.experiment_path or run.experiment_name,
            protocol=None,
            dataset=run.dataset if self.request.train is None else None,
        ).format_command()
