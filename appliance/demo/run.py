"""Two phantom studies, sent as DICOM through a real hot folder and the real daemon."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from appliance.demo.dicom import write_series
from appliance.demo.phantom import make_phantom
from appliance.service.config import Config
from appliance.service.daemon import Daemon
from appliance.service.status import Entry, State, read_entries
from appliance.service.worker import OpenAnalyser

#: Whether each study, by its accession number, has clots.
STUDIES = {"DEMO-CLOTS": True, "DEMO-NO-CLOTS": False}


def run_demo(open_analyser: OpenAnalyser, on_progress: Callable[[str, int, int], None]) -> list[Entry]:
    """The ledger's rows once every study has its result. Nothing is left on disk."""
    with TemporaryDirectory(prefix="clotwatch-demo-") as folder:
        config = Config(inbox=Path(folder, "inbox"), state=Path(folder, "state"))
        for seed, (accession, clots) in enumerate(STUDIES.items()):
            on_progress("generating phantoms", seed, len(STUDIES))
            volume = make_phantom(seed, clots=clots).volume
            write_series(volume, config.inbox / accession, seed=seed, accession=accession)

        def all_finished() -> bool:
            finished = sum(entry.state in (State.DONE, State.FAILED) for entry in read_entries(config.state))
            on_progress("analysing", finished, len(STUDIES))
            return finished >= len(STUDIES)

        on_progress("loading the model", 0, len(STUDIES))
        Daemon(config, open_analyser).run(until=all_finished)
        return [_without_files(entry) for entry in read_entries(config.state)]


def _without_files(entry: Entry) -> Entry:
    """The result's files go with the temporary folder."""
    result = entry.result and msgspec.structs.replace(entry.result, files={})
    return msgspec.structs.replace(entry, result=result)
