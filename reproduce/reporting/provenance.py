"""Where a run's results came from, according to their records."""

from typing import NamedTuple

from reproduce.datasets.catalogue import CATALOGUE
from reproduce.results.loading import CVResult, group_results
from reproduce.storage.records import Provenance, Run


class Origin(NamedTuple):
    """When, with which software and by which commands a run was computed."""

    run: Run
    credit: str
    software: list[str]  # There is one line for each environment that computed a record.
    dates: list[str]  # These are the first date and, if it differs, the last.
    commands: list[str]


def _format_software(provenance: Provenance) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in provenance.versions.items())
    return f"{versions} on {provenance.platform}"


def list_origins(results: list[CVResult]) -> list[Origin]:
    """Return the origin of each run in `results`."""
    origins = []
    for run, group in group_results(results, lambda result: result.run).items():
        repeats = [repeat for result in group for repeat in result.repeats]
        keys = {key for repeat in repeats for key in [repeat.score, *repeat.transformer_keys]}
        provenances = list(map(group[0].store.load_provenance, keys))
        dates = sorted({provenance.created[:10] for provenance in provenances})
        origin = Origin(
            run=run,
            credit=CATALOGUE[run.dataset].credit if run.dataset in CATALOGUE else "",
            software=sorted(set(map(_format_software, provenances))),
            dates=list(dict.fromkeys(dates[:1] + dates[-1:])),
            commands=sorted({result.full_command for result in group}),
        )
        origins.append(origin)
    return origins
