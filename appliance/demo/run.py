"""Phantom studies, sent as DICOM through a real hot folder and the real daemon. Nothing is left on disk."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import msgspec

from appliance.demo.dicom import write_series
from appliance.demo.phantom import make_phantom
from appliance.domain.states import SeriesState
from appliance.intake.timing import Timing
from appliance.ledger.entries import Entry, read_entries
from appliance.service.config import Config
from appliance.service.daemon import Daemon, jobs_for
from appliance.service.monitoring.health import Liveness, read_health


@dataclass(frozen=True)
class Study:
    accession: str
    #: A saddle embolus and four more, with a strained right heart.
    clots: bool = False
    artery_hu: int = 380
    missing_slice: bool = False


STUDIES = (
    Study("DEMO-CLOTS", clots=True),
    Study("DEMO-NO-CLOTS"),
    Study("DEMO-WEAK-BOLUS", artery_hu=120),
    Study("DEMO-GAP", missing_slice=True),
)
_BETWEEN_SLICES_S, _BETWEEN_STUDIES_S = 0.01, 2


def run_demo(model: str, backend: str, on_progress: Callable[[str, int, int], None]) -> list[Entry]:
    """The ledger's rows for one phantom with clots and one without."""
    studies = STUDIES[:2]
    with _temporary(model, backend) as config:
        for seed, study in enumerate(studies):
            on_progress("generating phantoms", seed, len(studies))
            _write(study, seed, config.inbox / study.accession)

        def all_finished() -> bool:
            finished = sum(
                entry.state in (SeriesState.DONE, SeriesState.FAILED) for entry in read_entries(config.state)
            )
            on_progress("analysing", finished, len(studies))
            return finished >= len(studies)

        Daemon(config, jobs_for(config)).run(until=all_finished)
        return [_without_files(entry) for entry in read_entries(config.state)]


@contextmanager
def streaming(model: str, backend: str) -> Iterator[Path]:
    """The state folder of a daemon that is sent all the studies, slice by slice."""
    with _temporary(model, backend) as config, ThreadPoolExecutor(2) as threads:
        daemon, stopping = Daemon(config, jobs_for(config)), Event()
        serving = threads.submit(daemon.run)
        sending = threads.submit(_stream, config.inbox, stopping)
        try:
            # The worker cannot be started once a dashboard has taken standard error.
            while read_health(config.state).liveness is not Liveness.RUNNING:
                if wait([serving], timeout=0.05).done:
                    serving.result()
            yield config.state
        finally:
            stopping.set()
            daemon.stop()
            serving.result()
            sending.result()


@contextmanager
def _temporary(model: str, backend: str) -> Iterator[Config]:
    with TemporaryDirectory(prefix="clotwatch-demo-") as folder:
        inbox, state = Path(folder, "inbox"), Path(folder, "state")
        inbox.mkdir()
        state.mkdir()
        yield Config(inbox=inbox, state=state, model=model, backend=backend, timing=Timing(stall_s=8))


def _stream(inbox: Path, stopping: Event) -> None:
    for seed, study in enumerate(STUDIES):
        for file in _write(study, seed, inbox.with_name("scanner")):
            file.rename(inbox / file.name)
            stopping.wait(_BETWEEN_SLICES_S)
        if stopping.wait(_BETWEEN_STUDIES_S):
            return


def _write(study: Study, seed: int, folder: Path) -> list[Path]:
    sick = study.clots
    volume = make_phantom(seed, clots=sick, saddle=sick, strain=float(sick), artery_hu=study.artery_hu).volume
    files = write_series(
        volume, folder, seed=seed, accession=study.accession, scanned_at=datetime.now().astimezone()
    )
    if study.missing_slice:
        files.pop(len(files) // 2).unlink()
    return files


def _without_files(entry: Entry) -> Entry:
    """The result's files go with the temporary folder."""
    result = entry.result and msgspec.structs.replace(entry.result, files={})
    return msgspec.structs.replace(entry, result=result)
