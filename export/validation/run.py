"""Scores a model on a hospital's studies. It reads them and writes its own folder, and does nothing else."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

import msgspec

from appliance.errors import InputError
from appliance.reports.wording import printable
from appliance.service.worker import JobError, Worker, WorkerLostError, open_worker
from appliance.terminal.output import warn
from engines.model import Model
from export.evaluation.journal import Journal
from export.evaluation.progress import progress_with_time_left
from export.evaluation.report import TRAINED_WARNING
from export.validation.analysis import StudyJobs
from export.validation.inventory import ExportedStudy, Inventory
from export.validation.labels import LabelTable
from export.validation.outcomes import DISAGREEMENTS, Outcome, ScoredStudy, agreement_of
from export.validation.pairing import Pairing, pair_labels
from export.validation.report import SiteReport, make_report

#: A study that takes longer is taken to hang. It leaves time for many series on a slow processor.
MAX_STUDY_S = 1800


class Analysed(msgspec.Struct, frozen=True):
    """What is kept of a study, to resume from."""

    outcome: Outcome
    #: A JPEG, which is drawn only where the verdict contradicts the label.
    key_image: bytes | None


@dataclass(frozen=True)
class Validation:
    report: SiteReport
    #: Gives the key image of each of the report's results, by its index. They stay on the disk until then.
    key_image: Callable[[int], bytes | None]


@contextmanager
def matched_studies(
    exports: Sequence[Path], tables: Sequence[LabelTable], out: Path, ignored: Sequence[Path]
) -> Iterator[tuple[Inventory, Pairing]]:
    """Finds the studies and gives them their labels. What does not fit is named on standard error."""
    with TemporaryFile(dir=out) as spool:
        inventory = Inventory(spool)
        for export in exports:
            with progress_with_time_left("Finding studies") as on_progress:
                inventory.add(export, [out, *ignored], on_progress)
        if not inventory.studies:
            raise InputError(f"no DICOM files were found in {', '.join(map(str, exports))}; give the export")
        pairing = pair_labels(tables, inventory.studies)
        pairing.problems[:0] = [f"{unread}." for unread in inventory.unread]
        warn(pairing.problems)
        if not pairing.labels:
            raise InputError(
                "no study has a label; each row needs an accession number, a study UID or a folder's name"
            )
        yield inventory, pairing


def validate(
    inventory: Inventory,
    pairing: Pairing,
    model: Model,
    open_jobs: Callable[[], AbstractContextManager[StudyJobs]],
    out: Path,
) -> Validation:
    """Studies that `out` holds from an earlier run with the same files and model are not analysed again."""
    journal, left_out = Journal(out, Analysed), list(pairing.problems)
    scored: list[tuple[ScoredStudy, str]] = []
    with ExitStack() as stack:

        @cache
        def worker() -> Worker[StudyJobs]:
            started = stack.enter_context(open_worker(open_jobs, MAX_STUDY_S))
            warn(started.ready.result().warnings)
            return started

        with progress_with_time_left("Analysing") as on_progress:
            resumed = 0
            for done, (study, has_embolus) in enumerate(pairing.labels.items()):
                on_progress("studies", done - resumed, len(pairing.labels) - resumed)
                try:
                    outcome, key, kept = _analyse(inventory, study, has_embolus, model, worker, journal)
                except (JobError, WorkerLostError) as error:
                    cause = error.reason if isinstance(error, JobError) else f"The analysis {error}."
                    left_out.append(f"Study {study.name} failed. {cause}")
                    warn(left_out[-1:])
                else:
                    scored.append((_scored(study, outcome, has_embolus), key))
                    resumed += kept
    if not scored:
        raise InputError("no study could be analysed; the warnings above say why")
    report = make_report(
        model, [study for study, _ in scored], list(map(printable, left_out)), _trained_on(model, pairing)
    )
    return Validation(
        report, lambda index: entry.key_image if (entry := journal.get(scored[index][1])) else None
    )


def _analyse(
    inventory: Inventory,
    study: ExportedStudy,
    has_embolus: bool,
    model: Model,
    worker: Callable[[], Worker[StudyJobs]],
    journal: Journal[Analysed],
) -> tuple[Outcome, str, bool]:
    """The outcome, its key in the journal, and whether it was there already."""
    series = inventory.series_of(study)
    key = journal.key(model, [one.key for one in series], (file for one in series for file in one.files))
    if kept := journal.get(key):
        disagrees = agreement_of(kept.outcome.verdict, has_embolus=has_embolus) in DISAGREEMENTS
        if kept.key_image is not None or not disagrees:
            return kept.outcome, key, True
    analysed = Analysed(*worker().submit(StudyJobs.judge, series, has_embolus=has_embolus).result())
    journal.put(key, analysed)
    return analysed.outcome, key, False


def _scored(study: ExportedStudy, outcome: Outcome, has_embolus: bool) -> ScoredStudy:
    return ScoredStudy(
        **msgspec.structs.asdict(outcome),
        accession=study.accession,
        study_uid=study.study_uid,
        folder=printable(str(study.place)),
        has_embolus=has_embolus,
        agreement=agreement_of(outcome.verdict, has_embolus=has_embolus),
    )


def _trained_on(model: Model, pairing: Pairing) -> list[str]:
    """Training cases are known by name alone, and a site's folder may have such a name by chance."""
    names = {folder.name for study in pairing.labels for folder in study.folders}
    seen = sorted(names.intersection(model.manifest.training_cases))
    return [f"{TRAINED_WARNING} By their folders' names, they are {', '.join(seen)}."] if seen else []
