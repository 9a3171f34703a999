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
from reproduce.formatting import format_count, join_with_and
from reproduce.methods.registry import get_method_title, split_reducer
from reproduce.papers.claims import CLAIM_CHECKS, Comparison, Evidence, MissingResultError
from reproduce.papers.published import (
    HIGHER,
    LOWER,
    MATCHES,
    VERDICTS,
    get_published,
    group_by_cause,
    select_reference,
)
from reproduce.results.loading import CVResult, filter_study
from reproduce.results.names import format_run_names
from reproduce.storage.records import RunQuery

HOLDS, PARTLY, FAILS, NOT_RUN, NO_TEST = "holds", "partly", "fails", "not run", "no test"
_STATUS_PHRASES = {
    HOLDS: "met",
    PARTLY: "partly met",
    FAILS: "not met",
    NOT_RUN: "not run",
    NO_TEST: "with nothing to compare",
}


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

    def _list_datasets(self, holds: bool) -> list[str]:
        """Return the titles of the data sets where the claim holds or, unless `holds`, fails."""
        return [k for k, group in self.by_dataset.items() if all(c.holds for c in group) == holds]

    @property
    def status(self) -> str:
        outcomes = [comparison.holds for comparison in self.comparisons]
        if not outcomes:
            return NOT_RUN if self.missing else NO_TEST
        if self.claim.kind == "majority":
            return (
                NOT_RUN if self.missing else HOLDS if 2 * sum(outcomes) > len(outcomes) else FAILS
            )
        if self.claim.may_hold_partly and not all(outcomes):
            # A claim's parts are its data sets or, if it has only one data set, its comparisons.
            holds_in_part = self._list_datasets(True) if self.n_datasets > 1 else any(outcomes)
            return PARTLY if holds_in_part else NOT_RUN if self.missing else FAILS
        # One failed comparison decides a claim, even while others are missing.
        return FAILS if not all(outcomes) else NOT_RUN if self.missing else HOLDS

    @property
    def summary(self) -> str:
        """A sentence or two on what is missing, and on how many comparisons are met."""
        outcomes, sentences = [comparison.holds for comparison in self.comparisons], []
        if self.missing:
            subject = f"The study {self.claim.study} lacks results"
            subject = subject if self.claim.study else "Results are missing"
            sentences.append(f"{subject} for {join_with_and(self.missing)}.")
        elif not outcomes:
            sentences.append(
                "There is nothing to compare: no baseline is defined at these dimensions."
            )
        if self.status == PARTLY and self.n_datasets > 1:
            passed, failed = (join_with_and(self._list_datasets(holds)) for holds in (True, False))
            sentences.append(f"It holds on {passed}; not on {failed}.")
        if outcomes:
            total = format_count(len(outcomes), "comparison")
            sentences.append(f"Met in {sum(outcomes)} of {total}{' so far' * bool(self.missing)}.")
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
        studies = {None, *(finding.claim.study for finding in self.findings)}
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
        """Return the outcome of checking `claim` on each of its data sets."""
        by_dataset, missing, used = dict[str, list[Comparison]](), [], []
        for dataset in self._get_claim_datasets(claim):
            evidence = Evidence(self._get_results(dataset, claim.study))
            try:
                for comparison in CLAIM_CHECKS[claim.kind](claim, evidence):
                    by_dataset.setdefault(evidence.run.title, []).append(comparison)
            except MissingResultError:
                missing.append(dataset)
            used += evidence.used
        commands = list(dict.fromkeys(self._format_command(name, claim.study) for name in missing))
        return Finding(
            claim=claim,
            by_dataset=by_dataset,
            n_datasets=len(self._list_all_datasets(claim)),
            missing=missing,
            commands=commands,
            used=list(dict.fromkeys(used)),
        )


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
