"""`clotwatch scan`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryFile

from appliance.cli.exits import ExitCode, complain
from appliance.cli.output import print_json, warn
from appliance.cli.progress import progress_bar
from appliance.cli.tables import print_results
from appliance.errors import InputError
from appliance.imaging.series import Series, find_series
from appliance.pipeline import open_analyser
from appliance.results.files import make_private_folder, save_result
from appliance.results.result import Result, Verdict
from appliance.results.wording import describe_failure
from appliance.service.logs import locate


def scan(paths: Sequence[Path], *, as_json: bool, out: Path | None, model: str, backend: str) -> ExitCode:
    with progress_bar("Finding series"):
        found = find_series(paths)
    if out:
        _check_writable(out)
    faults: list[str] = []
    rows: list[tuple[str, Result]] = []
    try:
        for series, result in _analyse_all(found, model, backend, faults):
            saved = _save(result, out / series.key, faults) if out else result
            if as_json:
                print_json(saved)
            else:
                rows.append((series.files[0].parent.name, saved))
    finally:
        # Verdicts that were reached are shown even after Ctrl-C.
        if rows:
            print_results(rows)
    for fault in dict.fromkeys(faults):
        complain(fault)
    return ExitCode.FAILED if faults else ExitCode.OK


def _analyse_all(
    found: Sequence[Series], model: str, backend: str, faults: list[str]
) -> Iterator[tuple[Series, Result]]:
    with ExitStack() as stack:
        with progress_bar("Loading the model"):
            analyser = stack.enter_context(open_analyser(model, backend))
        warn(analyser.warnings)
        for number, series in enumerate(found, start=1):
            try:
                with progress_bar(f"Series {number} of {len(found)}") as on_progress:
                    result = analyser.analyse(series, on_progress)
            except Exception as error:
                faults.append(f"Series {number} could not be analysed ({locate(error)}).")
                result = _unassessed(series, describe_failure(error), model, backend)
            warn(warning for warning in result.warnings if warning not in analyser.warnings)
            yield series, result


def _unassessed(series: Series, reason: str, model: str, backend: str) -> Result:
    """A series that broke the analysis still gets its line: silence would read as nothing found."""
    return Result(
        study_uid=series.study_uid,
        series_uid=series.series_uid,
        accession=series.accession,
        slices=series.slices,
        phantom=series.phantom,
        verdict=Verdict.NOT_ASSESSABLE,
        reason=reason,
        model=model,
        backend=backend,
        finished_at=datetime.now(UTC),
    )


def _check_writable(out: Path) -> None:
    try:
        make_private_folder(out)
        TemporaryFile(dir=out).close()
    except OSError as error:
        raise InputError(f"{out} cannot be written ({error.strerror}); give another --out.") from error


def _save(result: Result, folder: Path, faults: list[str]) -> Result:
    try:
        return save_result(result, folder)
    except OSError as error:
        faults.append(f"A result was not saved in {folder.parent} ({error.strerror}); check the disk.")
        return result
