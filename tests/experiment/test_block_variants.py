"""A table block's `vary`, and what it and a study block's `separate` do to a run's id."""

from pathlib import Path

from reproduce.config.loading import ExperimentFile
from reproduce.experiment.planning.planner import Planner
from reproduce.experiment.request import Request
from reproduce.papers.runs import create_builtin_plan

EXPERIMENT = """
title = "Test"
datasets.landsat.dims = [2]
blocks = [{{ reducers = ["lda", "pca"], classifiers = ["nn"] {block} }}]
studies.one = {{ title = "", blocks = [{{ datasets = ["landsat"], reducers = ["lda"] {study} }}] }}
"""
VARY = ', vary = { "lda.shrinkage" = ["default", 0.5] }'


def plan_table(block="", study=""):
    text = EXPERIMENT.format(block=block, study=study)
    file = ExperimentFile(name="test.toml", text=text, path=Path("test.toml"))
    plan = create_builtin_plan(file, Request(), "landsat", Path("data"))
    return Planner(plan, Request()).plan_table()


def test_vary_adds_a_row_only_to_the_reducer_that_it_names():
    plan = plan_table(VARY)
    assert [(row.reducer, row.variant) for row, _ in plan.configurations] == [
        ("lda", {}),
        ("lda", {"lda.shrinkage": 0.5}),
        ("pca", {}),
    ]
    plain_lda, varied_lda, pca = plan.all_tasks
    assert varied_lda.transformers[0].params["shrinkage"] == 0.5
    assert [plain_lda.key, pca.key] == [task.key for task in plan_table().all_tasks]


def test_run_id_is_that_of_earlier_releases_unless_a_later_key_is_used():
    plans = plan_table(), plan_table(VARY), plan_table(study=", separate = true")
    assert plans[0].run.short_id == "4ef0df51"
    assert len({plan.run.id for plan in plans}) == 3
