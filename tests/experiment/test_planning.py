from pathlib import Path

import pytest

from reproduce.config.loading import find_paper, list_builtin_papers, load_builtin_experiments
from reproduce.experiment.planning.planner import Planner
from reproduce.experiment.planning.validation import validate_experiment
from reproduce.experiment.request import Request
from reproduce.papers.runs import create_builtin_plan

DATASETS = "letter", "landsat", "phoneme", "mnist", "pcmac"


def make_planner(name, protocol="paper", **request_fields):
    source = load_builtin_experiments().get(protocol, find_paper(name))
    request = Request(**request_fields)
    return Planner(create_builtin_plan(source, request, name, Path("unused")), request)


def plan_tasks(*arguments, **request_fields):
    """Return the first task of each configuration that has one, by (reducer, dim, classifier)."""
    configurations = make_planner(*arguments, **request_fields).plan_table().configurations
    return {
        (c.reducer, c.dim, c.classifier): repeats[0] for c, repeats in configurations if repeats
    }


@pytest.mark.parametrize("name", load_builtin_experiments())
def test_built_in_experiments_pass_validation(name):
    validate_experiment(load_builtin_experiments()[name])


@pytest.mark.parametrize(("paper", "expected_count"), [("ist", 112), ("mac", 15)])
def test_default_run_plans_every_published_configuration(paper, expected_count):
    entries = load_builtin_experiments()[paper].experiment.datasets
    planned = {name: plan_tasks(name) for name, entry in entries.items() if entry.published}
    published = [
        (reducer, dim, classifier) in planned[name]
        for name in planned
        for classifier, by_reducer in entries[name].published.items()
        for reducer, errors in by_reducer.items()
        for dim in errors
    ]
    assert published == [True] * expected_count


@pytest.mark.parametrize(
    ("name", "degrees"),
    [
        ("letter", {1: 3, 5: 3, 8: 3, 10: 2, 12: 2}),
        ("landsat", {1: 3, 2: 3, 3: 4, 4: 4, 6: 4, 7: 1, 9: 1, 15: 1}),
        ("phoneme", {1: 2, 3: 2, 4: 1, 9: 1}),
    ],
)
def test_ist_degree_is_the_published_one_at_the_nearest_dimension(name, degrees):
    planned = plan_tasks(name, dims=tuple(degrees))
    assert {
        dim: planned["ist", dim, "svm"].transformers[0].params["degree"] for dim in degrees
    } == degrees


@pytest.mark.parametrize("name", DATASETS)
def test_only_the_ist_papers_sigma_is_tuned_on_the_test_set(name):
    assert not any(task.chosen_on_test for task in plan_tasks(name, "holdout").values())
    test_tuned_params = {
        param for task in plan_tasks(name).values() for param in task.chosen_on_test
    }
    assert test_tuned_params == ({"svm.sigma"} if name in ("landsat", "phoneme") else set())


def test_user_grid_is_tuned_on_validation_data_but_degrees_follow_the_paper():
    param_grid = {"svm.sigma": (5, 10), "ist.degree": (1, 2)}
    assert plan_tasks("landsat", set=param_grid)["ist", 2, "svm"].chosen_on_test == ()
    degrees = plan_tasks("landsat", set={"svm.sigma": (5, 10)}, degrees=(1, 2))
    assert degrees["ist", 2, "svm"].chosen_on_test == ("ist.degree",)


def test_parameter_replaces_its_mutually_exclusive_alternatives():
    svm = plan_tasks("letter", set={"svm.gamma": (0.1,)})["pca", 2, "svm"].classifier
    assert {"gamma", "sigma", "width"} & {*svm.params, *svm.param_grid} == {"gamma"}


@pytest.mark.parametrize("protocol", ["paper", "holdout"])
@pytest.mark.parametrize("name", DATASETS)
def test_all_reducers_of_a_table_share_the_classifier_protocol(name, protocol):
    reducers = (
        "pca",
        "lda",
        "pls",
        "nca",
        "ist",
        "mac",
        "posterior",
        "pca+mac",
        "sklearn.decomposition:PCA",
    )
    planner = make_planner(
        name, protocol, reducers=reducers, dims=(1, 2), classifiers=("svm", "lvq", "linear-svm")
    )
    separate_reducers = {
        reducer for block in planner.blocks if block.apart for reducer in block.reducers
    }
    protocols, planned_reducers = {}, set()
    for configuration, repeats in planner.plan_table().configurations:
        if repeats and configuration.reducer not in separate_reducers:
            planned_reducers.add(configuration.reducer)
            for task in repeats:
                protocol = (
                    task.classifier,
                    task.protocol.cv,
                    task.chosen_on_test,
                    task.tuning_classifier,
                    task.protocol.metric,
                )
                assert protocols.setdefault(configuration.classifier, protocol) == protocol
    assert separate_reducers <= {"mac", "pca+mac", "posterior"}
    assert planned_reducers == {"none", *reducers} - separate_reducers


@pytest.mark.parametrize("source", list_builtin_papers(), ids=lambda source: source.name)
def test_every_study_plans_distinct_configurations(source):
    for name, study in source.experiment.studies.items():
        for dataset in study.datasets:
            planned = [
                configuration.key
                for configuration, _ in make_planner(dataset).plan_study(name).configurations
            ]
            assert len(planned) == len(set(planned)) > 0


@pytest.mark.parametrize("n_classes", range(2, 9))
def test_k_spirals_get_k_minus_1_dimensions_from_two_features(n_classes):
    configurations = make_planner(f"spirals-{n_classes}").plan_study("collapse").configurations
    assert {repeats[0].dim for _, repeats in configurations} == {n_classes - 1}


def test_poster_mac_initializes_every_dimension_and_increases_mu():
    for name in "mnist", "pcmac":
        for (reducer, _, _), task in plan_tasks(name).items():
            if reducer.endswith("mac"):
                mac = task.transformers[-1]
                assert "auto" not in (mac.param_grid.get("init") or [mac.params["init"]])
                assert mac.params["stop_on_validation"] and mac.params["min_stages"] == 1
                assert mac.params["n_stages"] > 20


def test_dataset_filters_a_study_and_dims_accepts_ranges(cli):
    lines = cli(
        "run", "--study", "degrees", "--dataset", "landsat", "--dry-run"
    ).stdout.splitlines()
    assert {line.split()[1].rstrip(":") for line in lines} == {"landsat"}
    listing = cli("run", "--dataset", "letter", "--dims", "1-3,6", "--reducers", "pca", "--dry-run")
    assert [dim for dim in range(9) if f"n_components={dim}" in listing.stdout] == [1, 2, 3, 6]


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("--dataset lettre", "'letter'"),
        ("--dataset letter --dims 0", "integers from 1"),
        ("--dataset letter --dims 17", "from 1 to 16"),
        ("--dataset letter --dims 1,,2", "such as 1,2,3"),
        ("--dataset letter --reducers isomap", "pca"),
        ("--dataset letter --reducers no.such:Class", "cannot load"),
        ("--dataset letter --reducers sklearn.svm:SVC", "n_components"),
        ("--dataset letter --classifiers forest", "svm"),
        ("--dataset letter --dims 16 --degrees 9", "the limit is"),
        ("--dataset letter --label kind", "--train"),
        ("--study nothing", "figure1"),
        ("--train trees.csv --label kind --protocol paper", "Omit it with --train"),
        ("--train trees.csv --label kind --name Letter", "--name"),
        ("--dataset letter --dims 4-1", "such as 1,2,3"),
        ("--dataset letter --set svm.c=1", "Choose from C, gamma"),
        ("--dataset letter --set smv.C=1", "svm"),
        ("--dataset letter --set svm.C", "METHOD.PARAMETER=VALUES"),
        ("--dataset letter --set svm.sigma=0", "sigma must be"),
        ("--dataset letter --set svm.sigma=nan", "sigma must be"),
        ("--dataset letter --vary svm.C=1,-1", "C must be"),
        ("--dataset letter --vary svm.C=1,2 --set svm.C=3", "twice"),
        ("--dataset letter --vary nca.max_rows=1,2", "does not use nca"),
        ("--dataset letter --set lvq.orderings=many", "orderings"),
        ("--dataset letter --set svm.C=-1", "C must be"),
        ("--dataset letter --set svm.multiclass=ovx", "'ovo', 'ovr'"),
        ("--dataset letter --set svm.C=1 --set svm.C=2", "twice"),
        ("--dataset letter --set svm.sigma=1 --set svm.gamma=2", "only one of"),
        ("--dataset letter --set nca.max_rows=100", "does not use nca"),
        ("--dataset letter --set pca.n_components=3", "--dims"),
        ("--study degrees --dataset mnist", "'landsat'"),
        ("--experiment nothing.toml", "cannot read"),
        ("--experiment ist --train trees.csv --label kind", "chosen_on_test"),
        ("", "--dataset letter"),
    ],
)
def test_usage_error_is_one_line_and_stores_nothing(cli, small_csv, arguments, expected_text):
    [line] = cli("run", *arguments.split(), "--dry-run", code=2).stderr.splitlines()
    assert expected_text in line
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("seeds", "expected"), [((0,), [0, 1, 2]), ((3, 7), [3, 7, 8]), ((1, 2, 3, 4), [1, 2, 3, 4])]
)
def test_study_extends_the_seeds_of_the_run(seeds, expected):
    planned = make_planner("landsat", seeds=seeds).plan_study("seeds").configurations
    by_name = {(c.reducer, c.classifier): tasks for c, tasks in planned if tasks}
    assert [task.assignment.seed for task in by_name["ist", "svm"]] == expected
    assert [task.assignment.seed for task in by_name["pca", "lvq"]] == expected
    assert [task.assignment.seed for task in by_name["pca", "svm"]] == expected[:1] * len(expected)


@pytest.mark.parametrize("protocol", ["paper", "holdout"])
def test_reducer_is_tuned_for_the_classifier_that_reports_it(protocol):
    planner = make_planner("letter", protocol, reducers=("mmi",), dims=(2,))
    tasks = [task for task in planner.plan_table().all_tasks if task.dim]
    assert sorted(task.tuning_classifier.name for task in tasks) == ["lvq", "svm"]
    assert all(task.tuning_classifier == task.classifier for task in tasks)
