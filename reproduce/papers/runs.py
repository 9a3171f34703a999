"""Planning a run on a built-in data set."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from reproduce.config.loading import ExperimentFile
from reproduce.datasets.catalogue import CATALOGUE
from reproduce.experiment.planning.planner import Plan
from reproduce.experiment.planning.runs import create_run, measure_dataset
from reproduce.experiment.request import Request
from reproduce.stats.estimates import ERROR

if TYPE_CHECKING:
    from reproduce.io.dataset import Dataset


def create_builtin_plan(file: ExperimentFile, request: Request, name: str, data_dir: Path) -> Plan:
    """Return a plan, without tasks, for the experiment `file` and `request` on data set `name`.

    The data is loaded from `data_dir`, and NumPy is imported, only when they are needed.
    """

    @cache
    def load_data() -> "Dataset":
        from reproduce.datasets.loading import load_dataset
        from reproduce.datasets.synthetic import make_dataset

        return load_dataset(name, data_dir) if name in CATALOGUE else make_dataset(name)

    if name in CATALOGUE:
        keys = "title", "digest", "n_train", "n_test", "n_features", "n_classes"
        fields = {key: getattr(CATALOGUE[name], key) for key in keys}
    else:
        fields = {"title": name} | measure_dataset(load_data())
    run = create_run(file, request, name, ERROR, min_train_size=fields["n_train"] // 2, **fields)
    return Plan(run, load_data)
