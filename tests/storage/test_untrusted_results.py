"""Opening stored results imports no module and touches no path that their files name."""

import hashlib
import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import reproduce
from reproduce.errors import ReproduceError
from reproduce.storage.store import Store

SAMPLES_DIRECTORY = Path(__file__).parents[1] / "samples"
NEW_ROWS = SAMPLES_DIRECTORY / "new-trees.csv"
MODULE_NAME = "import_probe"
MODULE_TEXT = """
from pathlib import Path
from sklearn.decomposition import PCA as Reducer

Path(__file__).with_suffix(".imported").touch()
"""
EXPERIMENT_TOML = f"""
title = "Mine"
recommend = true
datasets.trees = {{ train = "trees.csv", label = "kind" }}
methods.mine = {{ build = "{MODULE_NAME}:Reducer" }}

[[blocks]]
reducers = ["pca", "mine", "{MODULE_NAME}:Reducer"]
classifiers = ["logistic"]
dims = [2]
"""


@pytest.fixture
def import_marker(cli, tmp_path, monkeypatch):
    """Write a harmless module, and yield the path of the file that importing it creates."""
    monkeypatch.syspath_prepend(tmp_path)
    Path(f"{MODULE_NAME}.py").write_text(MODULE_TEXT)
    yield tmp_path / f"{MODULE_NAME}.imported"
    sys.modules.pop(MODULE_NAME, None)


@pytest.fixture
def step_paths(cli):
    """Copy stored results to ./results, and return the JSON files of their fitted steps."""
    shutil.copytree(SAMPLES_DIRECTORY / "format-3", "results")
    paths = Path("results/runs/records").glob("*.json")
    return [path for path in paths if json.loads(path.read_text())["method"]]


def update_json(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def add_arrays(path, arrays):
    """Add `arrays` to the record whose JSON file is `path`, and update its digest."""
    buffer = io.BytesIO()
    with np.load(path.with_suffix(".npz")) as stored:
        np.savez(buffer, **stored, **arrays)
    path.with_suffix(".npz").write_bytes(buffer.getvalue())
    update_json(path, arrays=hashlib.sha256(buffer.getvalue()).hexdigest())


def test_estimator_in_a_record_is_ignored(cli, step_paths, import_marker):
    expected = cli("predict", NEW_ROWS).stdout
    for path in step_paths:
        update_json(path, estimator=f"{MODULE_NAME}:Reducer")
    reproduce.load("trees")
    assert not import_marker.exists()
    assert cli("predict", NEW_ROWS).stdout == expected


@pytest.mark.parametrize(
    "fields",
    [{"method": f"{MODULE_NAME}:Reducer"}, {"parameters": {"build": f"{MODULE_NAME}:Reducer"}}],
    ids=["method", "parameters"],
)
def test_unknown_method_or_parameter_is_reported_as_damage(cli, step_paths, import_marker, fields):
    for path in step_paths:
        update_json(path, **fields)
    assert "damaged" in cli("predict", NEW_ROWS, code=1).stderr
    assert not import_marker.exists()


@pytest.mark.parametrize(
    "arrays",
    [
        {"__sklearn_is_fitted_": f"{MODULE_NAME}:Reducer"},
        {"unused": np.array([{}], dtype=object)},
        {"a.data": [1.0], "a.indices": [9], "a.indptr": [0, 1], "a.shape": [1, 2]},
    ],
    ids=["special attribute", "pickled array", "sparse index out of bounds"],
)
def test_invalid_array_is_reported_as_damage(step_paths, import_marker, arrays):
    for path in step_paths:
        add_arrays(path, arrays)
    with pytest.raises(ReproduceError, match="damaged"):
        reproduce.load("trees")
    assert not import_marker.exists()


def test_run_id_that_is_a_path_deletes_nothing(cli, step_paths):
    Path("unrelated").mkdir()
    [path] = Path("results").rglob("run.json")
    update_json(path, id="../../../unrelated")
    with pytest.raises(ReproduceError, match="damaged"):
        store = Store("results")
        store.delete_run(*store.load_runs())
    assert Path("unrelated").is_dir()


def test_record_key_that_is_a_path_is_reported_as_damage(cli, step_paths):
    shutil.copytree("results/runs/records", "unrelated")
    for path in Path("results").rglob("cells/*.json"):
        repeats = json.loads(path.read_text())["repeats"]
        for repeat in repeats:
            repeat["model"] = [f"../../../unrelated/{key}" for key in repeat["model"]]
        update_json(path, repeats=repeats)
    assert "damaged" in cli("predict", NEW_ROWS, code=1).stderr


@pytest.mark.usefixtures("blank_figures")
def test_custom_estimator_of_a_stored_experiment_is_not_imported(cli, small_csv, import_marker):
    Path("mine.toml").write_text(EXPERIMENT_TOML)
    cli("run", "--experiment", "mine.toml")
    import_marker.unlink()  # the run itself has imported the module
    del sys.modules[MODULE_NAME]
    for command in "runs", "table", "check", "report":
        cli(command)
    cli("export", "out")
    cli("predict", "--reducer", "pca", small_csv)
    reproduce.load("trees", "pca")
    for reducer in "mine", f"{MODULE_NAME}:Reducer":
        assert "custom estimator" in cli("predict", "--reducer", reducer, small_csv, code=1).stderr
    assert not import_marker.exists()
