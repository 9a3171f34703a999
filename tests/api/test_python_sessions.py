"""`reproduce.run` and loaded models as scripts, threads and notebooks use them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import log_loss

import reproduce
from reproduce.errors import ReproduceError, UsageError

QUICK = {"label": "kind", "reducers": "lda", "classifiers": "logistic", "dims": 1, "quiet": True}
PRELUDE = f"""
import numpy as np, pandas as pd, reproduce
QUICK = {QUICK!r}
def make_frame(shift):
    y = np.arange(90) % 2
    X = np.random.RandomState(0).normal(size=(90, 3)) + shift * y[:, None]
    return pd.DataFrame(X).add_prefix("f").assign(kind=y)
"""


def make_frame(shift, n_classes=2, n_samples=200, n_features=4, seed=0):
    y = np.arange(n_samples) % n_classes
    X = np.random.RandomState(seed).normal(size=(n_samples, n_features))
    X += shift * np.eye(n_features)[y]
    return pd.DataFrame(X).add_prefix("f").assign(kind=np.array(list("abcd"))[y])


def run_script(directory, code, **environment):
    """Run code with real worker processes, and return its standard output and error."""
    (directory / "script.py").write_text(PRELUDE + code)
    env = {k: v for k, v in os.environ.items() if k != "REPRODUCE_RESULTS_DIR"} | environment
    command = [sys.executable, "script.py"]
    done = subprocess.run(
        command, cwd=directory, env=env, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


@pytest.mark.slow
def test_runs_in_two_threads_compute_on_their_own_frames(tmp_path):
    code = """
from concurrent.futures import ThreadPoolExecutor
def compute_errors(shift):
    return reproduce.run(make_frame(shift), **QUICK).table.error
with ThreadPoolExecutor(2) as pool:
    separable, noise = pool.map(compute_errors, [20, 0])
print(separable.max(skipna=False), noise.min(skipna=False))
"""
    separable_error, noise_error = map(float, run_script(tmp_path, code)[0].split())
    assert separable_error == 0 and noise_error > 30


@pytest.mark.slow
def test_an_estimator_of_the_main_module_reaches_the_workers(tmp_path):
    code = """
from sklearn.base import BaseEstimator
class First(BaseEstimator):
    def __init__(self, n_components=1):
        self.n_components = n_components
    def fit(self, X, y):
        return self
    def transform(self, X):
        return X[:, : self.n_components]
table = reproduce.run(make_frame(20), **QUICK | {"reducers": "__main__:First"}).table
print(*table.loc[table.reducer == "__main__:First", ["status", "error"]].iloc[0])
"""
    assert run_script(tmp_path, code)[0].split() == ["done", "0.0"]


@pytest.mark.slow
def test_compilation_is_announced_only_when_it_happens(tmp_path):
    # A worker takes 4 s to import LVQ: a slow start that compiles nothing.
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, time\n"
        "def delay_import(event, arguments):\n"
        "    if event == 'import' and arguments[0] == 'reproduce.classifiers.lvq.codebook':\n"
        "        time.sleep(4 * ('LokyProcess' in str(sys.orig_argv)))\n"
        "sys.addaudithook(delay_import)\n"
    )
    code = (
        "reproduce.run(make_frame(1), **QUICK | dict(classifiers='lvq', quiet=False, force=True))"
    )
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    environment = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": path}
    cold, warm = (run_script(tmp_path, code, **environment)[1] for _ in range(2))
    assert (cold.count("Compiling"), warm.count("Compiling")) == (1, 0)


@pytest.mark.slow
def test_a_jupyter_kernel_shows_every_plot_after_ours(tmp_path, monkeypatch):
    manager = pytest.importorskip("jupyter_client.manager")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("JOBLIB_MULTIPROCESSING", "0")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    cells = [
        PRELUDE + "reproduce.run(make_frame(3), **QUICK).plot();",
        "import matplotlib.pyplot as plt; plt.plot([1, 2]);",
        "plt.plot([2, 1]);",
    ]
    kernel, client = manager.start_new_kernel(cwd=tmp_path)
    try:
        image_counts = []
        for code in cells:
            messages = []
            reply = client.execute_interactive(code, output_hook=messages.append, timeout=120)
            assert reply["content"]["status"] == "ok", reply["content"]
            image_counts.append(sum("image/png" in m["content"].get("data", {}) for m in messages))
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert image_counts == [1, 1, 1]


def test_a_class_stands_for_its_import_path(cli):
    table = reproduce.run(make_frame(3), **QUICK | {"reducers": [TruncatedSVD]}).table
    assert table.reducer.iloc[-1].endswith(":TruncatedSVD") and table.status.iloc[-1] == "done"
    with pytest.raises(UsageError, match="instance of TruncatedSVD"):
        reproduce.run(make_frame(3), **QUICK | {"reducers": [TruncatedSVD()]})


def test_a_result_survives_a_change_of_directory(cli, tmp_path, monkeypatch):
    frame = make_frame(20)
    result = reproduce.run(frame, **QUICK)
    monkeypatch.chdir(tmp_path.parent)
    assert (result.model.predict(frame) == frame.kind).all()
    assert (result.table.status == "done").all() and len(result.rows) == len(frame)


def test_a_tilde_in_a_path_is_the_home_directory(cli, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(home))
    make_frame(3).to_csv(home / "my.csv", index=False)
    reproduce.run("~/my.csv", results_dir="~/results", **QUICK)
    assert list(reproduce.load("my", results_dir="~/results").classes_) == ["a", "b"]
    cli("predict", "--results-dir=~/results", "--output=~/out.csv", "~/my.csv")
    assert {path.name for path in home.iterdir()} == {"my.csv", "results", "out.csv"}
    assert not Path("~").exists()


def test_the_text_false_is_not_a_true_flag(cli):
    result = reproduce.run(
        make_frame(3), transpose="false", no_scale="False", dry_run="false", **QUICK
    )
    assert result.runs[0].scaled and not result.runs[0].schema.layout.transposed
    assert (result.table.status == "done").all()
    with pytest.raises(UsageError, match="--transpose"):
        reproduce.run(make_frame(3), transpose="maybe", **QUICK)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_refitted_model_is_calibrated_for_its_new_data(cli, n_classes):
    model = reproduce.run(make_frame(8, n_features=60), **QUICK).model
    train, test = (make_frame(0, n_classes, n_features=60, seed=seed) for seed in (1, 2))
    probabilities = model.fit(train, train.kind).predict_proba(test)
    assert list(model.classes_) == list("abc")[:n_classes]
    assert log_loss(test.kind, probabilities) < np.log(n_classes) + 0.05


def test_a_model_refitted_on_fewer_classes_has_only_those(cli):
    model = reproduce.run(make_frame(8, n_classes=3), **QUICK).model
    frame = make_frame(8)
    assert model.fit(frame, frame.kind).predict_proba(frame).max(axis=1).mean() > 0.95
    assert list(model.classes_) == ["a", "b"]
    model.fit(frame[:21], ["c", *frame.kind[1:21]])
    with pytest.raises(ReproduceError, match="two samples of each class"):
        model.predict_proba(frame)


@pytest.mark.parametrize("has_test_frame", [False, True])
def test_rows_align_with_a_shuffled_frame_that_has_unlabelled_rows(cli, has_test_frame):
    frame = make_frame(shift=20).sample(frac=1, random_state=0)
    frame["truth"], frame["row"] = frame.kind, "mine"
    frame.loc[frame.index[[0, 7]], "kind"] = None
    tables = {"train": frame}
    if has_test_frame:
        tables = {"train": frame.dropna().assign(f0=frame.f0 + 0.01), "test": frame}
    rows = reproduce.run(**tables, drop=["truth", "row"], **QUICK).rows
    assert rows.index.equals(frame.index) and rows.row_.tolist() == list(range(1, 201))
    assert rows.truth.tolist() == frame.truth.tolist() and set(rows.row) == {"mine"}
    frame["predicted"] = rows.predicted
    assert frame.predicted.fillna("").tolist() == frame.kind.fillna("").tolist()


@pytest.mark.usefixtures("blank_figures")
def test_exported_rows_have_their_numbers_in_the_file(cli):
    frame = make_frame(shift=20, n_samples=40)
    frame.loc[3, "kind"] = None
    Path("titled.csv").write_text("My title\n" + frame.to_csv(index=False))
    result = reproduce.run("titled.csv", **QUICK)
    cli("export", "out")
    for rows in result.rows, pd.read_csv("out/rows.csv"):
        assert rows.row.tolist() == list(range(3, 43))
        assert rows.predicted.fillna("").tolist() == frame.kind.fillna("").tolist()
