"""Names and labels are escaped in every output format."""

import html
from pathlib import Path

import pytest
from markdown_it import MarkdownIt  # comes with rich
from matplotlib.text import Text
from stored_results import LATEX_MISSING_GLYPH, StoredRun, compile_latex, parse_csv_rows

from reproduce.reporting.formats.csv import render_csv

CODE_POINT_PREFIX = "U+"  # LaTeX output has the code point of a character that its fonts lack
HTML_TAG = "<b>"
NAMES = ["<b>", "=1+1", "a|b", "$x_1", "50%", r"$\nope$", "*_a_* `b` &amp; [c](d) {#~^}", "café 数"]


def store_run_named(name):
    """Use `name` for the data set, a class, a custom reducer and a failure reason."""
    run = StoredRun(name, classes=[name, "plain"]).add_result(f"{name}:Class", 2, "svm", 10)
    run.add_result("pca", 2, "svm", status="failed", reason=name)


@pytest.mark.parametrize("name", NAMES)
def test_markdown_escapes_names(cli, name):
    store_run_named(name)
    rendered = MarkdownIt().enable("table").render(cli("table").stdout)
    text = html.escape(name)
    assert f"<h2>{text}</h2>" in rendered
    assert f">{text.replace('+', ' + ')}:Class</td>" in rendered  # + joins pipeline steps
    assert f": {text}. Try again with <code>reproduce run --dataset {text}</code>" in rendered


@pytest.mark.parametrize("name", NAMES)
def test_csv_escapes_formulas(cli, name):
    store_run_named(name)
    failed, _ = parse_csv_rows(cli("table", "--format", "csv").stdout)
    assert failed["dataset"] == failed["reason"] == ("'=1+1" if name == "=1+1" else name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("+", "+"), ("+ve", "+ve"), ("-A1", "'-A1"), ("+f()", "'+f()"), ("=", "'="), ("@x", "'@x")],
)
def test_only_executable_text_is_escaped_as_a_formula(text, expected):
    assert render_csv(["kind"], [[text]]).splitlines()[1] == expected


def test_latex_escapes_names(cli):
    for name in NAMES:
        store_run_named(name)
    source = cli("table", "--format", "latex").stdout
    for text in r"\textless{}b\textgreater{}", r"a\textbar{}b", r"\$x\_1", r"50\%", r"caf\'{e}":
        assert rf"\section*{{{text}" in source
    assert f"{CODE_POINT_PREFIX}{ord('数'):04X}" in source
    assert LATEX_MISSING_GLYPH not in compile_latex(source)


def test_greek_letters_become_latex_symbols(cli):
    StoredRun("β-VAE ΑΩ λόγος µ").add_result("pca", 2, "svm", 10)
    source = cli("table", "--format", "latex").stdout
    assert r"$\beta${-}VAE A$\Omega$" in source and CODE_POINT_PREFIX not in source
    assert LATEX_MISSING_GLYPH not in compile_latex(source)


@pytest.mark.filterwarnings("error:Glyph")
def test_html_and_figures_escape_names(cli, monkeypatch):
    parse_math_by_text, draw = {}, Text.draw

    def record_draw(text, renderer):
        parse_math_by_text[text.get_text()] = text.get_parse_math()
        draw(text, renderer)

    monkeypatch.setattr(Text, "draw", record_draw)
    name = "../<b>=1+1 a|b $x_1 50%"
    run = StoredRun(name, classes=NAMES).add_result("<b>$\\nope$:Class", 2, "svm", 10)
    run.add_result("pca", 2, "svm", status="failed", reason=HTML_TAG)
    cli("report", "--figures", "figures")
    page = Path("report.html").read_text(encoding="utf-8")
    assert html.escape(HTML_TAG) in page and HTML_TAG not in page
    assert f"<h2>{html.escape(name)}</h2>" in page
    assert all(parse_math_by_text[label] is False for label in NAMES[:6])
    assert {path.parent for path in Path().rglob("*.png")} == {Path("figures")}
