"""No command loses a user's file, or a run in progress."""

import errno
import json
import os
import stat
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest

from reproduce.experiment.running.local import SerialExecutor
from reproduce.storage.store import Store

RUN = "run", "--train", "trees.csv", "--reducers", "lda", "--classifiers", "logistic"
COMPUTE_ANALYSIS = "reproduce.tabular.analysis.storing.compute_analysis"
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes, links and locks")


@pytest.fixture
def run(cli, small_csv):
    cli(*RUN, "--label", "kind")
    return Store().load_runs()[0]


def read_directory(path):
    files = filter(Path.is_file, Path(path).rglob("*"))
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in files}


@pytest.mark.parametrize("pattern", ["methods.md", "rows.csv", "figures/roc-*.svg"])
@pytest.mark.usefixtures("blank_figures")
def test_export_stops_at_an_edited_file_unless_forced(cli, run, pattern):
    cli("export", "out")
    exported = read_directory("out")
    [path] = Path("out").glob(pattern)
    path.write_text("my edits")
    edited = read_directory("out")
    assert path.name in cli("export", "out", code=2).stderr
    assert read_directory("out") == edited
    cli("export", "out", "--force")
    assert read_directory("out") == exported


@pytest.mark.usefixtures("blank_figures")
def test_export_replaces_its_own_files_from_another_run(cli, run):
    cli("export", "out")
    first = read_directory("out")
    [edited] = Path("out/figures").glob("roc-*.svg")
    edited.write_text("my edits")
    cli(*RUN, "--label", "kind", "--seed", 1)
    stderr = cli("export", "out").stderr
    second = read_directory("out")
    assert second["methods.md"] != first["methods.md"]
    # The other seed's figures have other names. Only the edited one of the first export remains.
    stale = {name for name in first.keys() & second.keys() if name.startswith("figures/")}
    assert stale == {f"figures/{edited.name}"}
    assert edited.name in stderr and edited.read_text() == "my edits"


@pytest.mark.slow
def test_exported_figures_hold_their_legend_and_caption(cli, run):
    cli("export", "out")
    for prefix, mark in ("outliers", "dashed"), ("classes", "point"), ("boxplots", "whiskers"):
        [path] = Path("out/figures").glob(f"{prefix}-*.svg")
        text = " ".join(ElementTree.parse(path).getroot().itertext()).split()
        assert {"oak", "elm", mark} <= set(text)
        assert path.with_suffix(".pdf").read_bytes().startswith(b"%PDF")


def raise_error(*_):
    raise RuntimeError("injected failure")


def raise_interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.usefixtures("blank_figures")
def test_extending_a_run_keeps_its_positive_class_and_permutations(cli, small_csv):
    def export_options():
        cli("export", "out")
        summary = json.loads(Path("out/summary.json").read_text("utf-8"))
        return summary["positive_class"], len(summary["null_errors"])

    command = *RUN, "--label", "kind"
    cli(*command, "--dims", 1, "--positive", "elm", "--permutations", 7)
    stdout = cli(*command, "--dims", 2).stdout
    assert "'elm'" in stdout and "7 permutations" in stdout
    assert export_options() == ("elm", 7)
    cli(*command, "--dims", 2, "--positive", "oak")
    assert export_options() == ("oak", 7)
    cli(*command, "--dims", 2, "--permutations", 0)
    cli(*command, "--dims", 2)
    assert export_options() == ("oak", 0)


@pytest.mark.parametrize(
    ("target", "fault", "exit_code"),
    [
        ("reproduce.experiment.running.local.SerialExecutor.run_batches", raise_interrupt, 130),
        (COMPUTE_ANALYSIS, raise_interrupt, 130),
        (COMPUTE_ANALYSIS, raise_error, 0),
    ],
    ids=["interrupted task", "interrupted analysis", "failed analysis"],
)
@pytest.mark.usefixtures("blank_figures")
def test_unfinished_repeat_keeps_the_analysis(cli, run, monkeypatch, target, fault, exit_code):
    cli("export", "out")
    exported = read_directory("out")
    monkeypatch.setattr(target, fault)
    cli(*RUN, "--label", "kind", "--force", code=exit_code)
    cli("export", "out")
    assert read_directory("out") == exported


@pytest.mark.usefixtures("blank_figures")
def test_export_without_an_analysis_replaces_no_export_unless_forced(cli, run, monkeypatch):
    cli("export", "out")
    exported = read_directory("out")
    monkeypatch.setattr(COMPUTE_ANALYSIS, raise_error)
    cli(*RUN, "--label", "kind", "--seed", 1)
    assert "--force" in cli("export", "out", code=2).stderr
    assert read_directory("out") == exported
    cli("export", "out", "--force")
    assert read_directory("out") != exported
    cli("export", "out")  # the files are now identical, so that nothing is lost


@pytest.mark.usefixtures("blank_figures")
def test_export_needs_no_unreduced_block(cli, small_csv):
    Path("mine.toml").write_text("""
        title = "Mine"
        recommend = true
        blocks = [{ reducers = ["lda", "pca"], classifiers = ["logistic"], dims = [2] }]
    """)
    cli("run", "--experiment", "mine.toml", "--train", small_csv, "--label", "kind")
    cli("export", "out")
    assert "We evaluated LDA and PCA to 2 dimensions" in Path("out/methods.md").read_text("utf-8")


@posix_only
def test_output_keeps_a_files_mode_and_follows_a_link(cli, run):
    Path("private.csv").touch(mode=0o600)
    Path("link.csv").symlink_to("private.csv")
    cli("predict", "trees.csv", "--output", "link.csv")
    assert Path("link.csv").is_symlink()
    assert Path("private.csv").read_text() == cli("predict", "trees.csv").stdout
    assert stat.S_IMODE(Path("private.csv").stat().st_mode) == 0o600


@posix_only
def test_output_writes_into_a_pipe(cli, run):
    os.mkfifo("pipe")
    descriptor = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    cli("predict", "trees.csv", "--output", "pipe")
    assert os.read(descriptor, 1 << 16).decode() == cli("predict", "trees.csv").stdout
    os.close(descriptor)
    assert Path("pipe").is_fifo()


def test_a_dash_is_standard_output(cli, run):
    assert cli("predict", "trees.csv", "--output", "-").stdout == cli("predict", "trees.csv").stdout
    assert cli("report", "--output", "-").stdout.lstrip().startswith("<!doctype html>")
    assert not Path("-").exists()


@pytest.mark.parametrize("name", ["out.xlsx", "out.XLS", "out.parquet", "out.tsv", "out.csv.gz"])
def test_csv_is_not_written_under_another_formats_name(cli, run, name):
    assert ".csv" in cli("predict", "trees.csv", "--output", name, code=2).stderr
    assert not Path(name).exists()


def test_delete_needs_the_full_id(cli, run):
    cli("runs", "--delete", run.id[:7], code=2)
    assert Store().load_runs() == [run]
    cli("runs", "--delete", run.short_id)
    assert Store().load_runs() == []


def test_delete_does_not_break_a_run_in_progress(cli, run, monkeypatch):
    run_batches = SerialExecutor.run_batches

    def delete_between_batches(executor, batches):
        for result in run_batches(executor, batches):
            errors.append(cli("runs", "--delete", run.short_id, code=1).stderr)
            yield result

    errors = []
    with monkeypatch.context() as patch:
        patch.setattr(SerialExecutor, "run_batches", delete_between_batches)
        cli(*RUN, "--label", "kind", "--reducers", "pca", "--dims", 1)
    assert errors and all("in progress" in error for error in errors)
    assert {result.status for result in Store().results(run)} == {"done"}
    Path("results/runs/killed.in-use").touch()
    cli("runs", "--delete", run.short_id)
    assert not list(Path("results/runs").glob("*.in-use"))


def test_runs_shows_each_runs_label(cli, small_csv):
    header, *rows = small_csv.read_text().splitlines()
    lines = [
        f"{header},soil",
        *(f"{row},{'wet' if i % 2 else 'dry'}" for i, row in enumerate(rows)),
    ]
    small_csv.write_text("\n".join(lines))
    for label in "kind", "soil":
        cli(*RUN, "--label", label)
    header, _, *rows = (line.split() for line in cli("runs").stdout.splitlines())
    assert [row[header.index("label")] for row in rows] == ["soil", "kind"]


@posix_only
def test_a_stale_lock_file_blocks_nothing_on_a_file_system_without_locks(tmp_path, monkeypatch):
    def fail_flock(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    def acquire_lock():
        with Store(tmp_path).acquire_lock():
            entered.set()

    monkeypatch.setattr("fcntl.flock", fail_flock)
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/lock").write_text("1\nanother-host\n")
    entered = threading.Event()
    threading.Thread(target=acquire_lock, daemon=True).start()
    assert entered.wait(timeout=30)
