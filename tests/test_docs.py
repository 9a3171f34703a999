import csv
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import reproduce

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{index}")
    for page in PAGES
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
    if "from reproduce import" in code or page.name == "README.md"
]
NUMBER = re.compile(r"([-+]?\d+(?:\.\d+)?(?:e-\d+)?)")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("code", EXAMPLES)
def test_examples_run_without_warnings(cli, code):
    exec(code, {})


def make_anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def test_link_targets_and_anchors_exist():
    links = [
        (page.parent / target if target else page, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8"))
    ]
    assert len(links) > 10
    for path, anchor in links:
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in map(make_anchor, headings)


def read_code_blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / name).read_text("utf-8"), re.S)


@pytest.mark.slow
def test_readme_and_user_guide_commands_run(cli, small_csv):
    header, *rows = small_csv.read_text().splitlines()
    Path("my.csv").write_text("\n".join([header, *rows[:60]]))
    Path("new.csv").write_text("\n".join([header, *rows[60:]]))
    cli("run", "--dataset", "letter", "--reducers", "pca", "--dims", 8, "--classifiers", "lvq")
    script = "".join(
        read_code_blocks("README.md", "sh") + read_code_blocks("docs/your-data.md", "sh")
    )
    commands = [shlex.split(line, comments=True) for line in script.splitlines()]
    commands.remove(shlex.split("reproduce fetch letter landsat phoneme"))  # needs the network
    commands.remove(shlex.split("reproduce run --dataset letter --dims 1,2,3,4,6,8"))  # too slow
    outputs = [cli(*arguments[1:]) for arguments in commands if arguments[0] == "reproduce"]
    assert len(outputs) > 7
    # Predicting the training file must print the warning, so a rewording fails the first assertion.
    overlap_warning = "fitted on"
    assert overlap_warning in cli("predict", "--dataset", "my", "my.csv").stderr
    assert not any(overlap_warning in output.stderr for output in outputs)
    assert Path("labelled.csv").read_text().startswith("kind,predicted,probability_ash,")
    [program] = read_code_blocks("docs/your-data.md", "python")
    exec(program, namespace := {})
    assert (namespace["labels"] == namespace["rows"].kind).mean() > 0.6


def tokenize_output(text):
    """Return the words and numbers of `text` in order, with each number as a float.

    Whitespace is dropped, as padding and line wrapping depend on the width of the numbers.
    """
    parts = NUMBER.split(text)  # the numbers are at the odd indices
    return [
        token
        for index, part in enumerate(parts)
        for token in ([float(part)] if index % 2 else part.split())
    ]


def assert_output_matches(actual, expected):
    # Floating-point rounding depends on the CPU and the BLAS, and can flip a few predictions.
    expected_tokens = pytest.approx(tokenize_output(expected), abs=0.5)
    assert tokenize_output(actual) == expected_tokens, "run `python scripts/tutorials.py`"


def extract_svg_labels(svg):
    """Numeric tick labels are excluded, as they depend on the arbitrary signs of the axes."""
    return " ".join(re.findall(r">([^<]*[a-z][^<]*)</text>", svg))


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="the tutorials are written for a POSIX shell")
@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/tutorial*.md")), ids=lambda page: page.stem)
def test_tutorial_output_and_figures_are_current(page, tmp_path):
    for program in "pdflatex", "Rscript":
        if f"$ {program}" in page.read_text("utf-8") and not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    run_tutorial = runpy.run_path(ROOT / "scripts/tutorials.py")["run_tutorial"]
    text, figures = run_tutorial(page, tmp_path)
    assert_output_matches(text, page.read_text("utf-8"))
    for path, svg in figures.items():
        expected_svg = path.read_text("utf-8")
        # A <use> element is a marker or a tick.
        assert svg.count("<use ") == pytest.approx(expected_svg.count("<use "), abs=8)
        assert_output_matches(extract_svg_labels(svg), extract_svg_labels(expected_svg))


def test_output_comparison_tolerates_rounding_but_not_reordering():
    expected = "LDA 23.31, PCA 17.06"
    assert_output_matches("LDA  23.3,\nPCA 17.1", expected)
    for reordered in "LDA 17.06, PCA 23.31", "PCA 23.31, LDA 17.06":
        with pytest.raises(AssertionError):
            assert_output_matches(reordered, expected)


def test_store_example_runs(cli, capsys):
    cli("run", "--dataset", "letter", "--reducers", "pca", "--dims", 2, "--classifiers", "nn")
    exec(read_code_blocks("docs/running.md", "python")[0], {})
    assert re.search(r"pca 2 nn [\d.]+ \(1, 4000\)", capsys.readouterr().out)


def test_readme_findings_match_reference_results():
    readme, claims = (
        " ".join((ROOT / name).read_text("utf-8").split())
        for name in ("README.md", "results/reference/claims.txt")
    )
    assert re.search(r"Ours match (\d+ of 112)", claims)[1] + " error rates match" in readme
    n_claims, n_met = re.search(r"Of (\d+) claims: (\d+) met", claims).groups()
    assert f"Of {n_claims} claims, {n_met} are met" in readme
    with (ROOT / "results/reference/paper.csv").open(encoding="utf-8") as file:
        results = list(csv.DictReader(file))
    causes = [result["cause"] for result in results if result["verdict"] in ("lower", "higher")]
    assert causes
    assert all(causes)
    for reducer in "lda", "pca", "ist", "mac":
        table_row = re.search(rf"\| {reducer.upper()} ((?:\| [\d.*]+ ){{6}})", readme)[1]
        expected_errors = [
            float(result["error"])
            for result in results
            if (result["dataset"], result["reducer"], result["classifier"])
            == ("letter", reducer, "svm")
        ]
        readme_errors = list(map(float, re.findall(r"[\d.]+", table_row)))
        assert readme_errors == pytest.approx(expected_errors, abs=0.0051)


@pytest.mark.slow
def test_manual_builds_without_warnings_and_has_a_reference(tmp_path):
    options = "--quiet", "--fail-on-warning", "--conf-dir", ROOT / "docs"
    subprocess.run([sys.executable, "-m", "sphinx", *options, ROOT, tmp_path], check=True)
    api, commands = (
        (tmp_path / f"docs/{name}.html").read_text("utf-8") for name in ("api", "commands")
    )
    for name in set(reproduce.__all__) - {"__version__"}:
        assert f'id="reproduce.{name}"' in api
    assert 'id="reproduce.MAC.predict_proba"' in api and "--permutations" in commands
    assert "permutation" in (tmp_path / "searchindex.js").read_text("utf-8")


def test_readme_summary_is_taken_from_the_tutorial():
    [block] = read_code_blocks("README.md", "console")
    _, *lines, _ = block.splitlines()
    assert len(lines) > 2
    assert set(lines) <= set((ROOT / "docs/tutorial.md").read_text("utf-8").splitlines())
