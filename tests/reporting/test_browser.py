"""The report as a browser lays it out, at the width of a phone and of a desktop."""

import html
import io
import json
import re
from base64 import b64decode
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from chromium import open_tab
from matplotlib.colors import to_rgb
from PIL import Image
from scipy import ndimage
from stored_results import (
    StoredRun,
    open_in_chromium,
    store_ablation_study,
    store_centres_study,
    store_collapse_study,
    store_degrees_study,
    store_figure1_study,
    store_gradient_costs,
    store_ist_contrast,
    store_latent_study,
    store_speed_study,
    store_workers_study,
)

from reproduce.api.planning import plan_request
from reproduce.config.loading import list_builtin_papers
from reproduce.experiment.request import Request
from reproduce.papers.assessment import FAILS, HOLDS, NOT_RUN, PARTLY
from reproduce.reporting.figures.figure import COLORS
from reproduce.storage.store import Store

pytestmark = pytest.mark.slow

INSPECTION_SCRIPT = Path(__file__).with_name("inspect_page.js").read_text()


def inspect_page(width):
    source = html.escape(Path("report.html").read_text(encoding="utf-8"))
    probe = Path("probe.html")
    probe.write_text(
        f"<script>{INSPECTION_SCRIPT}</script>"
        f'<iframe style="width: {width}px; border: 0" srcdoc="{source}" '
        'onload="document.body.textContent = JSON.stringify(inspectPage(this))"></iframe>',
        encoding="utf-8",
    )
    return json.loads(html.unescape(re.search(r"<body>(\{.*\})", open_in_chromium(probe))[1]))


LONG_COMMAND = (
    "reproduce run --dataset=letter --dims=1,2,3,4,6,8 --reducers=pca,lda,ist --classifiers=lvq,svm"
)


@pytest.mark.parametrize("width", [390, 1280])
def test_partial_report_is_self_contained(cli, width):
    run = StoredRun("letter").add_published().add_result("pca", 2, "svm", 84, command=LONG_COMMAND)
    run.add_result("lda", 4, "svm", 36).add_result(
        "mac", 2, "svm", status="failed", reason="out of memory"
    )
    run.add_result("lda", 4, "svm", 31, study="lda-scale", variant={"lda.scale": "unit"})
    store_figure1_study(threshold=2)
    store_degrees_study([30, 20, 25, 24], [28, 18, 18.02, 19])
    cli("report")
    page = inspect_page(width)

    assert (
        page["overflow"]
        == page["requestCount"]
        == page["brokenLinkCount"]
        == page["clippedTableCount"]
        == 0
    )
    assert page["imageWidths"] and all(page["imageWidths"])
    assert page["headers"]["ist-3"] == ["1", "2", "3", "4", "6", "8", "10", "12"]
    assert page["headers"]["study-degrees"] == ["1", "2", "3", "4", "Range"]

    assert (
        page["paperSummaries"][0].startswith("It holds in part.")
        and page["paperSummaries"][1] == "Not run."
    )
    assert {"IST", "MAC", "LVQ"} <= set(page["methods"])
    assert {"reproduce run --dataset landsat", "reproduce run --study collapse"} <= set(
        page["missingCommands"]
    )
    assert len(page["missingCommands"]) == len(set(page["missingCommands"]))
    majority, beats, *_ = page["claims"]
    assert majority[0] == NOT_RUN and majority[1].startswith(
        "Results are missing for landsat and phoneme."
    )
    assert "so far" in majority[1]
    assert beats[0] == HOLDS and beats[2][:2] == ["ist-3", "ist-4"]
    [failed] = [links for status, _, links in page["claims"] if status == FAILS]
    assert "figure-figure1" in failed
    assert "out of memory" in page["text"]

    pca, lda = sorted(page["causes"])
    assert "scale" in lda and "SVMTorch" in pca
    assert "study-lda-scale" in page["evidence"]
    docs_path = "docs/"  # the experiment files cite it, but the page's reader has no repository
    assert docs_path in list_builtin_papers()[0].text and docs_path not in page["text"]

    assert page["wrappedWordCount"] == 0 and LONG_COMMAND in page["commands"]
    assert page["hiddenCount"] == 0  # nothing is collapsed, so every browser prints it all


def test_user_data_report_fits_a_phone_viewport(cli, small_csv):
    names = "a_very_long_name_for_a_column_that_has_no_spaces_in_it,b,c,d,kind"
    text = (
        small_csv.read_text()
        .replace("a,b,c,d,kind", names)
        .replace("ash", "Fraxinus excelsior (common ash)")
    )
    small_csv.write_text(text)
    cli(
        "run",
        "--train",
        small_csv,
        "--label",
        "kind",
        "--reducers",
        "pca,lda",
        "--classifiers",
        "nn",
        "--seeds",
        "0,1",
    )
    cli("report")
    page = inspect_page(390)
    assert (
        page["overflow"]
        == page["brokenLinkCount"]
        == page["clippedTableCount"]
        == page["wrappedWordCount"]
        == 0
    )
    assert page["text"].index("Recommended") < page["text"].index("test error")


def store_all_results():
    """Store the published errors as results, and every configuration of every study."""
    for dataset in "letter", "landsat", "phoneme", "mnist", "pcmac":
        StoredRun(dataset).add_published()
    for dim, classifier in [(9, "lvq"), (9, "svm"), (15, "lvq"), (15, "svm")]:
        StoredRun("landsat").add_result(
            "lda", dim, classifier, status="undefined", reason="Too many"
        )
    store_degrees_study([30, 20, 25, 24], [28, 18, 18.02, 19])
    store_collapse_study(mnist=0.4)
    for dim in 2, 4:
        store_ist_contrast("orthogonalization", "orthogonalize", False, dim=dim)
    store_ist_contrast("overfitting", "degree", 6)
    store_gradient_costs(ist=1, mmi=2)
    for store_study in (
        store_figure1_study,
        store_latent_study,
        store_centres_study,
        store_workers_study,
        store_ablation_study,
        store_speed_study,
    ):
        store_study()
    papers = [paper.experiment for paper in list_builtin_papers()]
    claim_studies = {claim.study for paper in papers for claim in paper.claims}
    other_studies = tuple(
        name for paper in papers for name in paper.studies if name not in claim_studies
    )
    for plan in plan_request(Request(study=other_studies), Store(Path("results")), Path("data")):
        run = StoredRun(plan.run.dataset)
        for configuration, _ in plan.configurations:
            reducer, dim, classifier = (
                configuration.reducer,
                configuration.dim,
                configuration.classifier,
            )
            overrides = {"study": configuration.study, "variant": configuration.variant}
            errors = [12.34, 23.45]
            if configuration.study == plan.run.experiment.seed_study:
                published = plan.run.experiment.get_dataset(plan.run.dataset).published
                error = published[classifier][reducer].get(dim)
                errors = [error] * 3 if error else []
                overrides["study_seeds"] = configuration.study_seeds
                overrides |= {} if error else {"status": "undefined", "reason": "Too many"}
            run.add_result(reducer, dim, classifier, *errors, **overrides)
    return papers


def test_full_report_fits_every_viewport(cli):
    papers = store_all_results()
    cli("report")
    for width in 390, 844, 1280:
        page = inspect_page(width)
        assert page["overflow"] == page["clippedTableCount"] == page["brokenLinkCount"] == 0, width
    studies = {f"study-{name}" for paper in papers for name in paper.studies}
    assert studies <= set(page["headers"]) and not page["missingCommands"]
    statuses = [status.split()[0] for status, _, _ in page["claims"]]
    assert statuses == [HOLDS] * 11 + [HOLDS, HOLDS, PARTLY, HOLDS, PARTLY, HOLDS, HOLDS]
    assert [summary.partition(".")[0] for summary in page["paperSummaries"]] == [
        "It holds",
        "It holds in part",
    ]
    assert {paper.title for paper in papers} <= set(page["headings"])
    assert "pip install" in page["text"] and "bold marks the best" in page["text"]


def read_pixels(tab, selector):
    uri = tab.evaluate_script(f"document.querySelector('{selector}').src")
    return np.array(Image.open(io.BytesIO(b64decode(uri.partition(",")[2]))).convert("RGB"))


def find_crosses(tab, selector):
    """Find the black outlines in a score plot's pixels. Return their centres, from 0 to 1."""
    pixels = read_pixels(tab, selector)
    is_dark = pixels.max(axis=2) < 110
    is_colored = np.ptp(pixels, axis=2) > 100
    regions, _ = ndimage.label(ndimage.binary_fill_holes(is_dark) & ~is_dark & is_colored)
    centers = ndimage.center_of_mass(regions > 0, regions, range(1, regions.max() + 1))
    return np.reshape(centers, (-1, 2))[:, ::-1] / pixels.shape[1::-1]


# LDA's plot has one dimension, and PCA's has two.
@pytest.mark.parametrize(("recommended", "other"), [("lda", "pca"), ("pca", "lda")])
def test_pointing_at_a_cross_names_the_misclassified_sample(cli, recommended, other):
    hostile_text = '</script><b>&"$x$'
    rng, codes = np.random.RandomState(0), np.arange(60) % 2
    frame = pd.DataFrame(rng.normal(size=(60, 3)) + 6 * codes[:, None], columns=["a", "b", "c"])
    classes = np.array([f"{hostile_text} case", "control"])
    codes[17] = 0  # this sample lies among the controls
    frame["kind"], frame["id"] = classes[codes], [f"{hostile_text} {i}" for i in range(60)]
    frame.to_csv("table.csv", index=False)
    Path("mine.toml").write_text(
        'title = "Mine"\nrecommend = true\n'
        f'[[blocks]]\nreducers = ["{recommended}"]\nclassifiers = ["linear-svm"]\n'
        f"dims = [{1 if recommended == 'lda' else 2}]\n"
        f'[[blocks]]\nreducers = ["{other}"]\nclassifiers = ["linear-svm"]\napart = "A baseline."\n'
    )
    cli("run", "--train=table.csv", "--label=kind", "--experiment=mine.toml", "--permutations=0")
    cli("report")
    expected = f"{hostile_text} 17\nrow 19, as numbered in a spreadsheet\n"
    expected += f"true: {classes[0]}\npredicted: control"
    image, tooltip = ".scores .gallery:not(.unselected) img", ".tooltip:not([hidden])"

    with open_tab() as tab:
        for width, is_phone in (1280, False), (390, True):
            tab.open_page(Path("report.html"), width, is_phone)
            for position, reducer in (2, other), (1, recommended):
                box = tab.scroll_to_element(f".reducers button:nth-child({position})")
                tab.move_pointer(box["x"] + 10, box["y"] + 10, click=True)
                title = tab.evaluate_script(f"document.querySelector('{image}').alt")
                box, crosses = tab.scroll_to_element(image), find_crosses(tab, image)
                assert title.startswith(reducer.upper())
                assert bool(len(crosses)) == (reducer == recommended)
            x, y = crosses[0]
            tab.move_pointer(box["x"] + x * box["width"], box["y"] + y * box["height"])
            assert tab.evaluate_script(f"document.querySelector('{tooltip}').innerText") == expected
            box = tab.scroll_to_element(tooltip)
            assert 0 <= box["left"] < box["right"] <= width
            tab.move_pointer(2, 300)
            assert tab.evaluate_script(f"document.querySelectorAll('{tooltip}, b').length") == 0
            assert tab.evaluate_script("performance.getEntriesByType('resource').length") == 0
            assert "Runtime.exceptionThrown" not in tab.events


def test_pointing_at_an_outlier_names_it(cli):
    rng, codes = np.random.RandomState(0), np.arange(60) % 2
    X = rng.normal(size=(60, 30)) + 2 * codes[:, None]
    X[22] += rng.normal(scale=5, size=30)
    frame = pd.DataFrame(X).add_prefix("f")
    frame = frame.assign(kind=np.array(["case", "control"])[codes], id=[f"S{i}" for i in range(60)])
    frame.loc[3, "kind"] = None  # This shifts the later samples' indices against their rows.
    frame.to_csv("table.csv", index=False)
    methods = "--reducers=pca", "--dims=2", "--classifiers=logistic", "--permutations=0"
    cli("run", "--train=table.csv", "--label=kind", *methods)
    cli("report")

    with open_tab() as tab:
        tab.open_page(Path("report.html"), 1280, False)
        box, crosses = tab.scroll_to_element("img"), find_crosses(tab, "img")
        x, y = crosses[crosses[:, 1].argmin()]  # The topmost cross has the highest Q.
        tab.move_pointer(box["x"] + x * box["width"], box["y"] + y * box["height"])
        text = tab.evaluate_script("document.querySelector('.tooltip:not([hidden])').innerText")
        assert text.startswith("S22\nrow 24, as numbered in a spreadsheet\ntrue: case\npredicted: ")
        assert "Runtime.exceptionThrown" not in tab.events
        # The legend is inside the image: its lowest coloured pixels are the two classes' keys.
        pixels = read_pixels(tab, "img")
        footer = pixels[-len(pixels) // 14 :].reshape(-1, 3)
        for color in COLORS[:2]:
            assert np.abs(footer - 255 * np.array(to_rgb(color))).max(axis=1).min() < 20
