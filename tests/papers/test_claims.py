import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from msgspec import to_builtins
from scipy.stats import binomtest, ttest_rel
from stored_results import (
    StoredRun,
    list_findings,
    parse_csv_rows,
    run_check,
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

from reproduce.config.claims import CLAIM_KEYS
from reproduce.config.loading import list_builtin_papers
from reproduce.papers.assessment import NO_TEST, NOT_RUN, PARTLY
from reproduce.papers.published import HIGHER, LOWER, MATCHES
from reproduce.papers.verdicts import FAILS, HOLDS, INCONCLUSIVE

CLAIMS = [
    to_builtins(claim) for paper in list_builtin_papers() for claim in paper.experiment.claims
]
KINDS = list(CLAIM_KEYS)


def check_statuses(cli, kind, *options):
    """Return the status that `reproduce check` gives each claim of this `kind`."""
    assessments, _ = run_check(cli, *options)
    return [finding.status for finding in list_findings(assessments, kind)]


def store_letter(*override):
    run = StoredRun("letter").add_published()
    return run.add_result(*override) if override else run


def store_small_datasets(*override):
    for dataset in "landsat", "phoneme":
        run = StoredRun(dataset).add_published()
        for dim in (9, 15) if dataset == "landsat" else ():
            run.add_result("lda", dim, "lvq", status="undefined").add_result(
                "lda", dim, "svm", status="undefined"
            )
    return run.add_result(*override) if override else run


def store_ist_losing():
    store_letter()
    store_small_datasets()
    for dataset in "letter", "landsat", "phoneme":
        run = StoredRun(dataset)
        for dim, classifier in itertools.product([1, 2, 3, 4, 6, 9], ["lvq", "svm"]):
            run.add_result("ist", dim, classifier, 90)


def store_orthogonalization_study(errors):
    """`errors` are those without Gram-Schmidt, at two dimensions. With it, the error is 10."""
    for dim, error in enumerate(errors, 2):
        store_ist_contrast("orthogonalization", "orthogonalize", False, error, dim=dim)


CASES = [
    ("majority", HOLDS, lambda: (store_letter(), store_small_datasets())),
    ("majority", FAILS, store_ist_losing),
    ("majority", NOT_RUN, store_letter),
    ("beats", HOLDS, store_letter),
    ("beats", FAILS, lambda: store_letter("ist", 4, "svm", 35)),
    ("gains", HOLDS, store_letter),
    ("gains", INCONCLUSIVE, lambda: store_letter("ist", 8, "svm", 5.6)),
    ("gains", FAILS, lambda: store_letter("ist", 8, "svm", 8)),
    ("lead-fades", HOLDS, store_small_datasets),
    ("lead-fades", FAILS, lambda: store_small_datasets("ist", 9, "svm", 1)),
    ("same-best", HOLDS, lambda: store_degrees_study([30, 20, 25], [28, 18, 18])),
    ("same-best", INCONCLUSIVE, lambda: store_degrees_study([30, 20, 25], [28, 18.95, 18.9])),
    ("improves", HOLDS, lambda: store_orthogonalization_study([10.05, 10.05])),
    ("improves", INCONCLUSIVE, lambda: store_orthogonalization_study([20, 9])),
    ("improves", FAILS, lambda: store_orthogonalization_study([10, 9])),
    ("overfits", HOLDS, lambda: store_ist_contrast("overfitting", "degree", 6)),
    ("overfits", FAILS, lambda: store_ist_contrast("overfitting", "degree", 6, error=10)),
    ("overfits", FAILS, lambda: store_ist_contrast("overfitting", "degree", 6, loss=2)),
    ("gradient-cost", HOLDS, lambda: store_gradient_costs(ist=1, mmi=2)),
    ("gradient-cost", FAILS, lambda: store_gradient_costs(ist=2, mmi=2)),
    ("same-best", FAILS, lambda: store_degrees_study([30, 20, 25], [28, 22, 18])),
    ("directions", HOLDS, store_figure1_study),
    ("directions", FAILS, lambda: store_figure1_study(threshold=3)),
    ("directions", FAILS, lambda: store_figure1_study(threshold=5)),
    ("collapses", HOLDS, store_collapse_study),
    ("collapses", FAILS, lambda: store_collapse_study(0.4, 0.4)),
    ("collapses", PARTLY, lambda: store_collapse_study(mnist=0.4)),
    ("simplex", HOLDS, store_collapse_study),
    ("simplex", FAILS, lambda: store_collapse_study(0.2, 0.2)),
    ("simplex", PARTLY, lambda: store_collapse_study(spirals=0.2)),
    ("levels-off", HOLDS, store_latent_study),
    ("levels-off", FAILS, lambda: store_latent_study([60, 20, 9, 3])),
    ("levels-off", FAILS, lambda: store_latent_study([4, 3.5, 3, 3])),
    ("levels-off", INCONCLUSIVE, lambda: store_latent_study([60, 20, 3, 3.45])),
    ("trades-time", HOLDS, store_centres_study),
    ("trades-time", FAILS, lambda: store_centres_study(errors=[9, 3, 5])),
    ("trades-time", FAILS, lambda: store_centres_study(seconds=[1, 1, 0.9])),
    ("faster", HOLDS, store_speed_study),
    ("faster", PARTLY, lambda: store_speed_study(fit_seconds=3)),
    ("faster", FAILS, lambda: store_speed_study(3, 3)),
    ("speeds-up", HOLDS, store_workers_study),
    ("speeds-up", HOLDS, lambda: store_workers_study([[10, 12, 11], [9, 10.9, 10]])),
    ("speeds-up", INCONCLUSIVE, lambda: store_workers_study([[10, 12, 11], [6, 12.5, 9]])),
    ("speeds-up", FAILS, lambda: store_workers_study([[10, 12, 11], [11, 13.1, 12]])),
]


@pytest.mark.parametrize(("kind", "status", "store_results"), CASES)
def test_claim_status_follows_the_results(cli, kind, status, store_results):
    store_results()
    assert check_statuses(cli, kind)[0] == status


def test_every_claim_kind_is_used_and_has_a_passing_and_a_failing_case():
    assert {claim["kind"] for claim in CLAIMS} == set(KINDS)
    assert {case[:2] for case in CASES} >= {(k, s) for k in KINDS for s in (HOLDS, FAILS)}


def test_majority_is_counted_in_the_published_tables_too(cli):
    store_letter("ist", 8, "svm", 50)
    store_small_datasets()
    [finding] = list_findings(run_check(cli)[0], "majority")
    p = binomtest(27, 36, alternative="greater").pvalue
    assert finding.summary == (
        f"Met in 27 of 36 comparisons. A sign test gives p = {p:.3f}. Assessed over 1 seed. "
        "The paper's tables give 28 of 36."
    )


def test_timings_get_the_t_interval_of_their_log_ratios(cli):
    seconds = np.array([[10, 12, 11, 13, 10], [6, 9, 7, 8, 7]])
    store_workers_study(seconds.tolist())
    low, high = np.exp(ttest_rel(*np.log(seconds)).confidence_interval())
    assert f"(95% CI {low:.2f} to {high:.2f})" in cli("check", "--verbose").stdout


@pytest.mark.parametrize(
    ("errors", "status"),
    [((5.0, 5.1, 5.2), HOLDS), ((5.0, 6.2, 5.2), INCONCLUSIVE), ((7.0, 7.1, 7.2), FAILS)],
)
def test_seed_study_replaces_the_single_seed_of_the_table(cli, errors, status):
    run = store_letter("ist", 8, "lvq", 5.0)
    before = list_findings(run_check(cli)[0], "beats")[1]
    assert (before.status, before.commands) == (HOLDS, ["reproduce run --study seeds"])
    study = {"study": "seeds", "study_seeds": (0, 1, 2)}
    run.add_result("none", None, "lvq", 6.0, 6.05, 6.1, **study)
    for dim in 8, 10, 12:
        run.add_result("ist", dim, "lvq", *(errors if dim == 8 else [3, 3, 3]), **study)
    after = list_findings(run_check(cli)[0], "beats")[1]
    assert (after.status, after.commands) == (status, [])
    assert "over 1 seed." in before.summary and "over 3 seeds." in after.summary


@pytest.mark.parametrize(("rate", "title"), [("optimised", "OLVQ1"), (0.03, "LVQ1")])
def test_lvq_is_named_by_its_learning_rate(cli, rate, title):
    StoredRun("trees").add_result("pca", 2, "lvq", 9, params={"lvq.learning_rate": rate})
    assert f"trees, {title}: test error" in cli("table").stdout


def test_insignificant_difference_leaves_a_beats_claim_inconclusive(cli):
    store_letter("ist", 8, "lvq", 6.05)
    assessments, output = run_check(cli)
    statuses = [finding.status for finding in list_findings(assessments, "beats")]
    assert statuses[:2] == [HOLDS, INCONCLUSIVE]
    assert "Met in 2 of 3 comparisons, and inconclusive in 1." in output


def test_without_results_every_claim_names_its_command(cli):
    assessments, output = run_check(cli, "--seed", 4)
    assert [finding.status for finding in list_findings(assessments)] == [NOT_RUN] * len(CLAIMS)
    assert "`reproduce run --dataset letter --seed 4`" in output
    assert "`reproduce run --study collapse --seed 4`" in output


def test_unfinished_configuration_leaves_its_claim_not_run(cli):
    store_letter().add_result("pca", 3, "svm", status="failed", reason="killed")
    assert check_statuses(cli, "beats", "--dataset", "letter") == [NOT_RUN, HOLDS]


def test_holdout_run_is_assessed_only_on_request(cli):
    store_letter()
    StoredRun("letter", "holdout").add_published().add_result("ist", 1, "lvq", 99)
    assert check_statuses(cli, "beats")[0] == HOLDS
    assert check_statuses(cli, "beats", "--protocol", "holdout")[0] == FAILS


def test_later_modified_run_does_not_affect_the_assessment(cli):
    unchanged = store_letter()
    StoredRun("letter", seed=1).add_result("ist", 1, "lvq", 99)
    modified = StoredRun("letter", degrees=(1,)).add_published().add_result("ist", 1, "lvq", 99)
    assert check_statuses(cli, "beats")[0] == HOLDS
    assert check_statuses(cli, "beats", "--seed", 1)[0] == NOT_RUN
    assert "--degrees=1" in cli("check", "--run", modified.run.short_id, code=2).stderr
    stdout = cli("table", "--compare").stdout
    assert "changed by --degrees=1" in stdout
    verdict_label = "· verdict"
    assert "· paper" in stdout and verdict_label not in stdout
    assert verdict_label in cli("table", "--compare", "--run", unchanged.run.short_id).stdout
    assert {row["verdict"] for row in parse_csv_rows(cli("table", "--format", "csv").stdout)} == {
        ""
    }


def test_partly_met_claim_names_the_datasets(cli):
    store_collapse_study(mnist=0.4)
    output = cli("check").stdout
    assert "and spirals-8. It fails on MNIST." in output
    assert "partly 15/16  Classes collapse" in output


def test_verdicts_are_counted(cli):
    store_letter("ist", 2, "svm", 90).add_result("pca", 2, "svm", 50).add_result("mac", 2, "svm", 5)
    StoredRun("mnist").add_published()
    (ist, mac), output = run_check(cli)
    assert ist.verdict_counts == {
        "published": {MATCHES: 38, LOWER: 1, HIGHER: 1, NOT_RUN: 72},
        "IST": {MATCHES: 13, LOWER: 0, HIGHER: 1, NOT_RUN: 24},
    }
    assert mac.verdict_counts["published"] == {MATCHES: 8, LOWER: 0, HIGHER: 0, NOT_RUN: 7}
    assert "Of 112 published results: matches 38, lower 1, higher 1, not run 72." in output
    assert "38 of 40 published error rates. The others differ: 1 lower and 1 higher." in output
    assert "Of 38 IST results: matches 13, lower 0, higher 1, not run 24." in output
    assert "Of 15 published results: matches 8, lower 0, higher 0, not run 7." in output


def test_claim_on_outdated_results_has_a_note(cli):
    store_letter().add_result("ist", 8, "svm", 4.7, revisions={"ist": 0})
    assert "another revision of IST" in cli("check").stdout


def test_claim_without_comparisons_is_untestable(cli, small_csv):
    Path("mine.toml").write_text("""
        title = "Mine"
        datasets.trees = { train = "trees.csv", label = "kind", dims = [3] }
        blocks = [{ reducers = ["pca", "lda"], classifiers = ["nn"] }]
        [[claims]]
        kind = "beats"
        text = "PCA beats LDA."
        criterion = "Lower."
        reducer = "pca"
        rivals = ["lda"]
        classifiers = ["nn"]
    """)
    cli("run", "--experiment", "mine.toml")
    assessments, output = run_check(cli, "--protocol", "mine.toml")
    [finding] = list_findings(assessments)
    assert (finding.claim.text, finding.status) == ("PCA beats LDA.", NO_TEST)
    assert "It cannot be tested." in output and HOLDS not in output


def test_met_comparisons_are_listed_only_if_verbose(cli):
    store_letter("ist", 4, "svm", 35)
    default_output, verbose_output = cli("check").stdout, cli("check", "--verbose").stdout
    met_marker = " yes "
    assert met_marker in verbose_output and met_marker not in default_output
    assert default_output.count(" NO ") == verbose_output.count(" NO ") > 0


def test_missing_study_is_named_with_its_command(cli):
    StoredRun("mnist").add_published()
    assessments, output = run_check(cli)
    [finding] = list_findings(assessments, "levels-off")
    assert (finding.missing, finding.commands) == (["mnist"], ["reproduce run --study latent"])
    assert re.search(r"latent lacks results for mnist.\n +Needs `reproduce run --study", output)
    missing_table_text = "Results are missing for {}"
    assert missing_table_text.format("letter") in output
    assert missing_table_text.format("mnist") not in output


def test_user_dataset_has_no_claims(cli):
    [line] = cli("check", "--dataset", "trees", code=2).output.splitlines()
    assert "Choose a data set from letter" in line


def test_rows_of_an_earlier_experiment_file_change_no_verdict(cli):
    store_letter().add_result("ist", 8, "lvq", 5, study="seeds", variant={"seed": 1})
    earlier_row = {"variant": {"mac.solver": "alternating"}}
    StoredRun("mnist").add_published().add_result("mac", 10, "linear-svm", 9, **earlier_row)
    assessments, output = run_check(cli)
    assert list_findings(assessments, "beats")[0].status == HOLDS
    assert "Of 15 published results: matches 8, lower 0, higher 0, not run 7." in output


def test_tolerance_is_optional_only_for_gains(cli):
    text = cli("show", "ist").stdout
    for line, code in ("within = 10\n", 0), ("within = 15\n", 2):
        assert line in text
        Path("mine.toml").write_text(text.replace(line, ""), encoding="utf-8")
        arguments = "--experiment=mine.toml", "--dataset=letter", "--dry-run"
        assert ("'within' is missing" in cli("run", *arguments, code=code).output) == bool(code)
