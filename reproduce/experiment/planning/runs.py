"""Creating a run, whose id follows from its data and from all that can change its numbers."""

from typing import TYPE_CHECKING, Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from reproduce.config.loading import ExperimentFile
from reproduce.experiment.request import Request
from reproduce.model_selection.task import compute_fingerprint
from reproduce.storage.records import Run

if TYPE_CHECKING:
    from reproduce.io.dataset import Dataset


def measure_dataset(dataset: "Dataset") -> dict[str, Any]:
    """Return the fields of a Run that describe its data."""
    sizes = {"n_train": len(dataset.y_train), "n_test": len(dataset.y_test)}
    sizes |= {"n_features": len(dataset.features), "n_classes": len(dataset.classes)}
    return {"digest": dataset.digest, **sizes}


def _describe_block(block: Struct, *later_keys: str) -> dict[str, Any]:
    """Return the fields of `block` that enter a run's id.

    Unset `later_keys` are omitted, so that runs which predate those keys keep their ids.
    """
    return {
        key: value for key, value in to_builtins(block).items() if value or key not in later_keys
    }


def create_run(
    file: ExperimentFile, request: Request, dataset: str, default_metric: str, **data_fields: Any
) -> Run:
    """Return a Run of the experiment `file` on `dataset`, with the options of `request`.

    `default_metric` replaces "auto", and `data_fields` are the fields that describe the data. The
    id does not depend on titles, claims or published figures.
    """
    experiment, spec = file.experiment, file.experiment.get_dataset(dataset)
    metric = request.metric or spec.metric or experiment.metric
    # A custom estimator must not appear in a paper's own tables.
    changes = request.changes + (request.custom_estimator_arguments if experiment.is_paper else ())
    run = Run(
        id="",
        experiment_name=file.name,
        experiment_text=file.text if file.path else None,
        experiment_path=str(file.path) if file.path else None,
        protocol=file.protocol,
        seeds=request.seeds,
        changes=changes,
        metric=default_metric if metric == "auto" else metric,
        dataset=dataset,
        **data_fields,
    )
    protocol = [
        [
            _describe_block(replace(block, apart=None), "vary")
            for block in experiment.get_blocks(dataset)
        ],
        [
            [_describe_block(block, "separate", "deterministic") for block in study.blocks]
            * study.min_seed_count
            for study in experiment.studies.values()
            if dataset in study.datasets
        ],
        [(name, method.build, method.dim_parameter) for name, method in experiment.methods.items()],
        [spec.prepare, spec.settings, spec.dims, experiment.get_cv(dataset)],
        [
            experiment.settings,
            experiment.tuning_classifier,
            experiment.chosen_on_test,
            experiment.recommend,
        ],
    ]
    data = [dataset, run.digest, run.scaled, run.metric]
    return replace(run, id=compute_fingerprint([file.name, protocol, data, run.seeds, changes]))
