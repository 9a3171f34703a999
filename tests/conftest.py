import numpy as np
import pytest
from click.testing import CliRunner

from reproduce.cli import main
from reproduce.experiment.running import dispatch
from reproduce.experiment.running.local import SerialExecutor
from reproduce.tabular.analysis import computation


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Return a function that invokes the CLI in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)
    # A serial executor avoids the start-up time of worker processes.
    monkeypatch.setattr(
        dispatch, "_create_executor", lambda _, __, *arguments: SerialExecutor(*arguments)
    )
    # This is the fewest that can be significant. The real default would take most of a small run.
    monkeypatch.setattr(computation, "_DEFAULT_REFITTED_COUNT", 19)
    monkeypatch.setenv("COLUMNS", "10000")  # so that the summary is not wrapped
    monkeypatch.delenv("REPRODUCE_DATA_DIR", raising=False)
    monkeypatch.delenv("REPRODUCE_RESULTS_DIR", raising=False)

    def invoke(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture
def blank_figures(monkeypatch):
    """Write figure files without drawing them, which would take most of each export."""
    from reproduce.reporting.figures import rendering

    def render_titles(panels, *_):
        return rendering.RenderedFile(repr([panel.title for panel in panels]).encode(), set())

    monkeypatch.setattr(rendering, "render_panels", render_titles)


@pytest.fixture
def small_csv(tmp_path):
    """Write 120 samples of three overlapping classes, with features a to d and label `kind`."""
    rng = np.random.RandomState(0)
    codes = np.arange(120) % 3
    X = (rng.normal(size=(120, 4)) + 2 * np.eye(4)[codes]) * [1, 10, 0.1, 100]
    names = np.array(["ash", "elm", "oak"])[codes]
    rows = (
        f"{a:.4f},{b:.4f},{c:.4f},{d:.4f},{n}" for (a, b, c, d), n in zip(X, names, strict=True)
    )
    path = tmp_path / "trees.csv"
    path.write_text("a,b,c,d,kind\n" + "\n".join(rows) + "\n")
    return path
