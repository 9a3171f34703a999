"""Each paper's claims and published errors, assessed on stored results."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import fields

from reproduce.config.claims import Claim
from reproduce.config.loading import HOLDOUT, ExperimentFile, list_builtin_papers
from reproduce.config.schema import Cause
from reproduce.formatting import format_count, format_p_value, join_with_and
from reproduce.methods.registry import get_method_title, split_reducer
from reproduce.papers.claims import CLAIM_CHECKS, Evidence, MissingResultError
from reproduce.papers.published import (
    HIGHER,
    LOWER,
    MATCHES,
    VERDICTS,
    get_published,
    group_by_cause,
    select_reference,
)
from reproduce.papers.verdicts import (
    FAILS,
    HOLDS,
    INCONCLUSIVE,
    Comparison,
    assess_sign_test,
    combine_verdicts,
    compute_sign_test,
)
from reproduce.results.loading import CVResult, filter_study
from reproduce.results.names import format_run_names
from reproduce.storage.records import DONE, UNDEFINED, RunQuery

PARTLY, NOT_RUN, NO_TEST = "partly", "not run", "no test"
_STATUS_PHRASES = {
    HOLDS: "met",
    PARTLY: "partly met",
    INCONCLUSIVE: "inconclusive",
    FAILS: "not met",
    NOT_RUN: "not run",
    NO_TEST: "with nothing to compare",
}
_DATASET_PHRASES = {HOLDS: "holds", INCONCLUSIVE: "is inconclusive", FAILS: "fails"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding:
    """The outcome of checking one claim."""

    claim: Claim
    # The keys are the titles of the data sets that have comparisons.
    by_dataset: dict[str, list[Comparison]]
    # This counts all of the claim's data sets, including those that the query excludes.
    n_datasets: int
    missing: list[str]  # These data sets lack a result that the claim needs.
    commands: list[str]  # These commands compute the missing results.
    used: list[CVResult]

    @property
    def criterion(self) -> str:
        """The claim's criterion in words, with its thresholds filled in."""
        values = {key.encode_name: getattr(self.claim, key.name) for key in fields(Claim)}
        return self.claim.criterion.format_map(values)

    @property
    def comparisons(self) -> list[Comparison]:
        return [comparison for group in self.by_dataset.values() for comparison in group]

    @property
    def counts(self) -> Counter[str]:
        """The number of comparisons with each verdict."""
        return Counter(comparison.verdict for comparison in self.comparisons)

    def _list_datasets(self, verdict: str) -> list[str]:
        """Return the titles of the data sets whose comparisons together have `verdict`."""
        return [
            title
            for title, group in self.by_dataset.items()
            if combine_verdicts(*(comparison.verdict for comparison in group)) == verdict
        ]

    @property
    def status(self) -> str:
        if not self.counts:
            return NOT_RUN if self.missing else NO_TEST
        if self.claim.uses_sign_test:
            verdict = assess_sign_test(self.counts[HOLDS], self.counts.total())
            return NOT_RUN if self.missing else verdict
        verdict = combine_verdicts(*self.counts)
        if self.claim.may_hold_partly and verdict != HOLDS:
            # A claim's parts are its data sets or, if it has only one data set, its comparisons.
            if self._list_datasets(HOLDS) if self.n_datasets > 1 else self.counts[HOLDS]:
                return PARTLY
        elif verdict == FAILS:  # One failed comparison decides, even while others are missing.
            return FAILS
        return NOT_RUN if self.missing else verdict

    @property
    def label(self) -> str:
        """The status, with the fraction of the comparisons that are met if it is "partly"."""
        counts = f" {self.counts[HOLDS]}/{self.counts.total()}"
        return self.status + counts * (self.status == PARTLY)

    @property
    def summary(self) -> str:
        """A few sentences on what is missing, on the comparisons, and on the number of seeds."""
        counts, sentences = self.counts, []
        if self.missing:
            subject = f"The study {self.claim.study} lacks results"
            subject = subject if self.claim.study else "Results are missing"
            sentences.append(f"{subject} for {join_with_and(self.missing)}.")
        elif not counts:
            sentences.append(
                "There is nothing to compare: no baseline is defined at these dimensions."
            )
        if self.status == PARTLY and self.n_datasets > 1:
            sentences += [
                f"It {phrase} on {join_with_and(titles)}."
                for verdict, phrase in _DATASET_PHRASES.items()
                if (titles := self._list_datasets(verdict))
            ]
        if counts:
            total = format_count(counts.total(), "comparison") + " so far" * bool(self.missing)
            undecided = f", and inconclusive in {counts[INCONCLUSIVE]}" * (INCONCLUSIVE in counts)
            sentences.append(f"Met in {counts[HOLDS]} of {total}{undecided}.")
            if self.claim.uses_sign_test:
                p = compute_sign_test(counts[HOLDS], counts.total())
                sentences.append(f"A sign test gives {format_p_value(p)}.")
            n_seeds = min(len(result.seeds) for result in self.used)
            sentences.append(f"Assessed over {format_count(n_seeds, 'seed')}.")
        published = [c.holds_in_paper for c in self.comparisons if c.holds_in_paper is not None]
        if published:
            sentences.append(f"The paper's tables give {sum(published)} of {len(published)}.")
        return " ".join(sentences)


@dataclass(frozen=True, eq=False)
class Assessment:
    """One paper's findings and verdicts, on the data sets that `query` allows."""

    file: ExperimentFile
    results: list[CVResult]  # These are the results of the paper's tables and studies.
    query: RunQuery

    @property
    def title(self) -> str:
        experiment, file_name = self.file.experiment, self.file.name if self.file.path else ""
        origin = ", ".join(filter(None, [experiment.authors, file_name]))
        return f"{experiment.title} ({origin})" if origin else experiment.title

    @property
    def run_names(self) -> str:
        """The names of the runs from which the verdicts were computed."""
        studies = {None, *(result.study for finding in self.findings for result in finding.used)}
        return format_run_names([result for result in self.results if result.study in studies])

    @cached_property
    def differing(self) -> dict[Cause | None, list[CVResult]]:
        """The results that differ from the paper's, by cause."""
        return group_by_cause(self.results)

    @cached_property
    def findings(self) -> list[Finding]:
        claims = self.file.experiment.claims
        return [self._check_claim(claim) for claim in claims if self._get_claim_datasets(claim)]

    @cached_property
    def verdict_counts(self) -> dict[str, dict[str, int]]:
        """The number of results with each verdict, for each of two sets of published errors.

        The key "published" has all of them, and the proposed method's title has that method's.
        """
        experiment, counts = self.file.experiment, {}
        published = [
            name for dataset in self._table_datasets for name in self._list_published(dataset)
        ]
        proposed = {name for name in published if experiment.method in split_reducer(name)}
        method_title = get_method_title(experiment.method or "", experiment)
        for title, reducers in ("published", set(published)), (method_title, proposed):
            if total := sum(name in reducers for name in published):
                verdicts = [get_published(r).verdict for r in self.results if r.reducer in reducers]
                by_verdict = {verdict: verdicts.count(verdict) for verdict in VERDICTS}
                counts[title] = by_verdict | {NOT_RUN: total - sum(by_verdict.values())}
        return counts

    @cached_property
    def commands(self) -> list[str]:
        """The commands that compute everything that is missing."""
        n_verdicts = Counter(r.dataset for r in self.results if get_published(r).verdict)
        commands = [
            self._format_command(dataset, None)
            for dataset in self._table_datasets
            if n_verdicts[dataset] < len(self._list_published(dataset))
        ]
        commands += [command for finding in self.findings for command in finding.commands]
        return list(dict.fromkeys(commands))

    @property
    def summary(self) -> str:
        """A few sentences that say whether the paper holds."""
        statuses = Counter(finding.status for finding in self.findings)
        verdicts = self.verdict_counts.get("published", {})
        n_run = sum(verdicts.get(verdict, 0) for verdict in VERDICTS)
        if not n_run and statuses[NOT_RUN] == len(self.findings):
            return "Not run."
        sentences = [self._format_conclusion(statuses)]
        claims = format_count(len(self.findings), "claim")
        if len(self.findings) == statuses[HOLDS] > 1:
            sentences.append(f"All {claims} are met.")
        elif statuses:
            counts = (f"{statuses[k]} {text}" for k, text in _STATUS_PHRASES.items() if statuses[k])
            sentences.append(f"Of {claims}: {join_with_and(counts)}.")
        if n_run:
            total = format_count(n_run, "published error rate")
            sentences.append(f"Ours match {verdicts[MATCHES]} of {total}.")
            if differing := [f"{verdicts[k]} {k}" for k in (LOWER, HIGHER) if verdicts[k]]:
                sentences.append(f"The others differ: {join_with_and(differing)}.")
            if verdicts[NOT_RUN]:
                sentences.append(f"Not run: {verdicts[NOT_RUN]} more.")
        return " ".join(filter(None, sentences))

    def _format_conclusion(self, statuses: Counter[str]) -> str:
        """Return one sentence on whether the paper holds, from the counts of claim `statuses`."""
        if statuses[FAILS] or statuses[PARTLY]:
            return (
                "It holds in part." if statuses[HOLDS] or statuses[PARTLY] else "It does not hold."
            )
        if self.commands:
            return "Only part of it has been run."
        if statuses[INCONCLUSIVE]:
            return "It holds in part." if statuses[HOLDS] else "The evidence is inconclusive."
        if statuses[NO_TEST]:
            return "Only part of it can be tested." if statuses[HOLDS] else "It cannot be tested."
        return "It holds." if statuses else ""

    def _filter_datasets(self, datasets: Iterable[str]) -> list[str]:
        return list(filter(self.query.matches_dataset, datasets))

    @property
    def _table_datasets(self) -> list[str]:
        is_holdout = self.query.protocol == HOLDOUT
        return [] if is_holdout else self._filter_datasets(self.file.experiment.datasets)

    def _list_all_datasets(self, claim: Claim) -> list[str]:
        """Return the data sets that `claim` is about, regardless of the query."""
        experiment = self.file.experiment
        scope = experiment.studies[claim.study] if claim.study else experiment
        return list(claim.datasets or scope.datasets)

    def _get_claim_datasets(self, claim: Claim) -> list[str]:
        """Return the data sets that `claim` is about and that the query allows."""
        if claim.study and self.query.protocol == HOLDOUT:
            return []
        return self._filter_datasets(self._list_all_datasets(claim))

    def _list_published(self, dataset: str) -> list[str]:
        """Return the reducer's name for each error that the paper publishes on `dataset`."""
        tables = self.file.experiment.get_dataset(dataset).published.values()
        return [reducer for table in tables for reducer, by_dim in table.items() for _ in by_dim]

    def _get_results(self, dataset: str, study: str | None) -> list[CVResult]:
        return [result for result in filter_study(self.results, study) if result.dataset == dataset]

    def _format_command(self, dataset: str, study: str | None) -> str:
        """Return the command that computes `study` or, if that is None, the table of `dataset`."""
        stored = self._get_results(dataset, study)
        seeds = stored[0].run.seeds if stored else (self.query.seed or 0,)
        arguments = ["--study", study] if study else ["--dataset", dataset]
        if self.file.path:
            arguments += ["--experiment", str(self.file.path)]
        if self.query.protocol == HOLDOUT:
            arguments += ["--protocol", HOLDOUT]
        if seeds != (0,):
            arguments += ["--seeds" if len(seeds) > 1 else "--seed", ",".join(map(str, seeds))]
        return shlex.join(["reproduce", "run", *arguments])

    def _check_claim(self, claim: Claim) -> Finding:
        """Return the outcome of checking `claim` on each of its data sets.

        A claim about the tables uses the experiment's `seed_study` where that is complete.
        """
        by_dataset, missing, used = dict[str, list[Comparison]](), [], []
        seed_study = None if self.query.protocol == HOLDOUT else self.file.experiment.seed_study
        preferred, commands = claim.study or seed_study, []
        for dataset in self._get_claim_datasets(claim):
            stored = self._get_results(dataset, preferred)
            if preferred != claim.study and not _is_complete(stored):
                commands.append(self._format_command(dataset, preferred))
                stored = self._get_results(dataset, None)
            evidence = Evidence(stored)
            try:
                for comparison in CLAIM_CHECKS[claim.kind](claim, evidence):
                    by_dataset.setdefault(evidence.run.title, []).append(comparison)
            except MissingResultError:
                missing.append(dataset)
            used += evidence.used
        commands = [*(self._format_command(name, claim.study) for name in missing), *commands]
        return Finding(
            claim=claim,
            by_dataset=by_dataset,
            n_datasets=len(self._list_all_datasets(claim)),
            missing=missing,
            commands=list(dict.fromkeys(commands)),
            used=list(dict.fromkeys(used)),
        )


def _is_complete(results: list[CVResult]) -> bool:
    """Return whether `results` are a finished study that was planned over several seeds."""
    return bool(results) and all(r.study_seeds and r.status in (DONE, UNDEFINED) for r in results)


def assess_papers(results: list[CVResult], query: RunQuery) -> Iterator[Assessment]:
    """Yield an assessment of each paper that `query` allows, given `results`, latest first.

    The papers are the built-in ones, and the user's experiment files that have results.
    """
    runs = (result.run for result in reversed(results))
    user_files = {run.experiment_name: run.experiment_file for run in runs if run.experiment_text}
    for file in [*list_builtin_papers(), *user_files.values()]:
        name = HOLDOUT if query.protocol == HOLDOUT and not file.path else file.name
        matches = [
            result
            for result in results
            if result.run.experiment_name == name and result.dataset in file.experiment.datasets
        ]
        is_requested = query.protocol in (None, file.protocol) or name == HOLDOUT
        if is_requested and (matches or not query.id_prefixes):
            assessment = Assessment(file, select_reference(matches), query)
            if assessment.findings or assessment.verdict_counts:
                yield assessment
