"""The poster's own MNIST table, studies and claims, through the whole pipeline on small digits."""

import csv
import io
import itertools
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from reproduce import MAC, GaussianSVM
from reproduce.config.loading import load_builtin_experiments
from reproduce.papers.assessment import assess_papers
from reproduce.reducers.mac import estimator
from reproduce.reducers.mac.steps import Problem
from reproduce.reporting.figures.mac import iter_figures
from reproduce.results.loading import load_results
from reproduce.storage.records import RunQuery
from reproduce.storage.store import Store

SUBSTITUTIONS = {
    "split = { first = 10000, refit = false }": 'train = "train.csv"\ntest = "test.csv"\n'
    'label = "target"\nscale = false\nsplit = { refit = false }',
    "mnist": "digits",
    "n_centers = 2500": "n_centers = 60",
    "n_centers = 1000": "n_centers = 60",
    "seeds = 5": "seeds = 2",
    "seeds = 3": "seeds = 1",
    "max_iter = 40": "max_iter = 5",
    "[100, 2500]": "[20]",
    "[100, 250, 500, 1000, 2500]": "[10, 60]",
}


@pytest.fixture
def run_poster(cli):
    digits = load_digits(as_frame=True).frame.sample(900, random_state=0)
    digits[:400].to_csv("train.csv", index=False)
    digits[400:].to_csv("test.csv", index=False)
    text = load_builtin_experiments()["mac"].text
    for old, new in SUBSTITUTIONS.items():
        assert old in text
        text = text.replace(old, new)

    def run_experiment(*arguments, stage_count=2):
        Path("small.toml").write_text(
            text.replace("n_stages = 30", f"n_stages = {stage_count}"), encoding="utf-8"
        )
        cli("run", "--experiment", "small.toml", "--dataset", "digits", *arguments)
        store = Store("results")
        return load_results(store, *store.load_runs())

    return run_experiment


@pytest.fixture
def slow_down(monkeypatch):
    """Return a function that makes a method take an hour on the evaluator's clock."""
    clock = SimpleNamespace(seconds=0)
    clock.perf_counter = lambda: time.perf_counter() + clock.seconds
    for module in "fitting", "nested_cv":
        monkeypatch.setattr(f"reproduce.model_selection.{module}.time", clock)

    def patch_method(estimator_class, name):
        method = getattr(estimator_class, name)

        def call_slowly(*args, **kwargs):
            clock.seconds += 3600
            return method(*args, **kwargs)

        monkeypatch.setattr(estimator_class, name, call_slowly)

    return patch_method


def check_claim(results):
    """Return the status of the claim on these results' study, and whether each comparison holds."""
    *_, assessment = assess_papers(results, RunQuery())
    [finding] = [f for f in assessment.findings if f.claim.study == results[0].study]
    return finding.status, [comparison.verdict == "holds" for comparison in finding.comparisons]


def test_only_the_posters_own_solver_is_compared_with_the_poster(cli, run_poster):
    results = run_poster("--reducers", "mac", "--classifiers", "linear-svm")
    inits = [result.get_param_values("mac.init") for result in results if result.is_reduced]
    assert inits == [["random"], ["classes"], ["classes"], ["random"]]
    output = cli("table", "--protocol", "small.toml", "--compare", "--format", "csv").stdout
    rows = [row for row in csv.DictReader(io.StringIO(output)) if row["reducer"] != "none"]
    assert [(r["variant"], r["published"], bool(r["verdict"])) for r in rows] == [
        ("", "2.99", True),
        ("mac.init = classes", "", False),
        ("mac.init = classes, mac.max_iter = 0", "", False),
        ("mac.solver = accelerated", "", False),
    ]
    compared = next(result for result in results if result.is_reduced)
    assert compared.get_param_values("mac.solver") == ["alternating"]


def test_solvers_study_traces_time_objective_and_error(run_poster):
    results = run_poster("--study", "solvers")
    assert len(results) == 2
    for result in results:
        seconds, objectives = (result.get_trace("train", key) for key in ("seconds", "objective"))
        assert len(seconds) == 6 and seconds == sorted(set(seconds))
        assert objectives[0] is None and objectives[1] > objectives[-1]
        assert result.get_trace("test", "error")[-1] == pytest.approx(result.error)
    [figure] = iter_figures(results)
    axes = Figure().add_subplot()
    figure.panels[1].draw(axes)
    assert [line.get_ydata()[-1] for line in axes.lines] == pytest.approx(
        [r.error for r in results]
    )


def test_joint_training_beats_the_unsupervised_filter(run_poster):
    results = run_poster("--study", "ablation")
    filters = [result for result in results if result.is_initialization]
    assert ["linear-svm.C" in result.param_grid for result in filters] == [True, True]
    status, (beats_supervised, beats_unsupervised) = check_claim(results)
    assert beats_unsupervised and status == ("holds" if beats_supervised else "partly")


@pytest.mark.parametrize(("sign", "status"), [(1, "inconclusive"), (-1, "fails")])
def test_filter_claim_needs_iterations_that_help(run_poster, monkeypatch, sign, status):
    """The iterations change nothing or, with a negative `sign`, reverse the hyperplanes."""

    def repeat_state(problem, state, mu):
        hyperplanes = state.hyperplanes._replace(coef=sign * state.hyperplanes.coef)
        return itertools.repeat((state._replace(hyperplanes=hyperplanes), 1.0))

    monkeypatch.setattr(Problem, "iter_states", repeat_state)
    # In a second stage, the hyperplanes would be reversed again.
    results = run_poster("--study", "ablation", stage_count=1)
    assert check_claim(results) == (status, [False, False])


@pytest.mark.parametrize(
    ("fit_class", "predict_class", "expected"),
    [
        (MAC, MAC, ("fails", [False, False])),
        (MAC, GaussianSVM, ("partly", [False, True])),
        (GaussianSVM, GaussianSVM, ("holds", [True, True])),
    ],
)
def test_speed_claim_follows_the_slower_method(
    run_poster, slow_down, fit_class, predict_class, expected
):
    slow_down(fit_class, "fit")
    slow_down(predict_class, "predict")
    results = run_poster("--study", "speed")
    assert check_claim(results) == expected


@pytest.mark.slow
def test_centers_claim_fails_if_n_centers_is_ignored(run_poster, monkeypatch):
    monkeypatch.setattr(estimator, "choose_centers", lambda X, *_: X[:30])
    results = run_poster("--study", "centres")
    status, (error_falls, *_) = check_claim(results)
    assert (status, error_falls) == ("fails", False)
