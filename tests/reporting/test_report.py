import itertools
import re
from pathlib import Path

import matplotlib.figure
import numpy as np
import pytest
from PIL import Image
from stored_results import (
    StoredRun,
    make_trace_metrics,
    store_centres_study,
    store_collapse_study,
    store_figure1_study,
    store_latent_study,
)

CLAIMS_HEADING = "Claims"
IMAGE_TAG = "<img"


def read_page():
    return Path("report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_every_study_figure_is_written_to_a_file(cli):
    for store_study in (
        store_figure1_study,
        store_collapse_study,
        store_latent_study,
        store_centres_study,
    ):
        store_study()
    StoredRun("mnist").add_result("mac", 10, "linear-svm", 3)
    fitted_arrays = {
        "snapshots": np.arange(24).reshape(2, 6, 2),
        "snapshot_labels": np.arange(6) % 3,
    }
    overrides = {
        "study": "spirals",
        "metrics": make_trace_metrics(0.1, 0.1),
        "fitted_arrays": fitted_arrays,
    }
    StoredRun("spirals").add_result("mac", 2, "linear-svm", 0, **overrides)
    cli("report", "--figures", "figures")
    files = {path.stem: path for path in Path("figures").iterdir()}
    assert set(files) == {"figure1", "spirals", "collapse", "latent", "centres", "mnist-embedding"}
    for path in files.values():
        with Image.open(path) as image:
            assert len(image.getcolors()) > 10
        assert path.stat().st_size < 100_000
    assert "synthetic" in read_page()
    assert f"<h2>{CLAIMS_HEADING}</h2>" in read_page()


def test_protocols_have_separate_sections_with_provenance(cli):
    paper = StoredRun("landsat").add_result("pca", 1, "svm", 47.11)
    holdout = StoredRun("landsat", "holdout", seed=5).add_result("pca", 1, "svm", 48.22)
    cli("report", "--figures", "figures")
    paper_part, holdout_part = read_page().split("<h2>Landsat, holdout</h2>")
    assert "47.11" in paper_part and "48.22" not in paper_part
    for expected_text in (
        "48.22",
        "seed 5",
        "numpy 9.9",
        paper.run.digest,
        "--dataset</span> <span>landsat",
    ):
        assert expected_text in holdout_part
    names = {path.name for path in Path("figures").iterdir()}
    assert {"errors-landsat.png", f"errors-landsat-holdout-{holdout.run.short_id}.png"} <= names


def test_run_without_finished_results_has_a_page(cli):
    run = StoredRun("letter").add_result("pca", 2, "svm", status="failed", reason="out of memory")
    run.add_result("ist", 2, "svm", status="pending", study="degrees", variant={"ist.degree": 1})
    cli("report")
    assert "out of memory" in read_page()
    assert IMAGE_TAG not in read_page()


@pytest.mark.slow
def test_user_data_report_has_figures_and_no_claims(cli, small_csv):
    methods = "--reducers", "pca,lda", "--classifiers", "linear-svm"
    cli("run", "--train", small_csv, "--label", "kind", *methods, "--jobs", 1)
    cli("report")
    text = read_page()
    figures = re.findall(r'<figure id="figure-([a-z-]+)-trees', text)
    assert figures[:7] == ["outliers", *["classes", "loadings"] * 2, "confusion", "roc"]
    assert figures[-2:] == ["errors", "boxplots"]
    assert "<span>export</span> <span>--dataset=trees</span>" in text.partition("</dl>")[0]
    order = (
        "Recommended",
        "Confusion matrix",
        "most important features",
        "selected in validation",
        "Methods</h2>",
    )
    assert sorted(order, key=text.index) == list(order)
    assert "95% CI" in read_page()
    assert CLAIMS_HEADING not in read_page()


def test_empty_store_or_unwritable_output_gives_a_one_line_error(cli):
    [line] = cli("report", code=1).output.splitlines()
    assert "reproduce run" in line
    StoredRun("trees").add_result("none", None, "svm", 5)
    Path("file").touch()
    [line] = cli("report", "--output", "file/report.html", code=1).output.splitlines()
    assert "cannot write" in line


def test_legends_and_class_labels_do_not_overlap(cli, monkeypatch):
    saved_axes, savefig = [], matplotlib.figure.Figure.savefig
    monkeypatch.setattr(
        matplotlib.figure.Figure,
        "savefig",
        lambda f, *a, **k: (savefig(f, *a, **k), saved_axes.extend(f.axes)),
    )
    for store_study in store_figure1_study, store_collapse_study, store_latent_study:
        store_study()
    StoredRun("landsat").add_published()
    StoredRun("trees", classes="ABCDEFGHIJKLMNOPQRST").add_result("pca", 2, "svm", 5)
    cli("report")
    legends = [
        (axes.bbox, axes.get_legend().get_window_extent())
        for axes in saved_axes
        if axes.get_legend()
    ]
    assert len(legends) >= 6
    assert not any(plot.overlaps(legend) for plot, legend in legends)
    [names] = [
        [text.get_window_extent() for text in axes.texts] for axes in saved_axes if axes.texts
    ]
    assert len(names) > 5
    assert not any(a.overlaps(b) for a, b in itertools.combinations(names, 2))
