"""`clotwatch scan`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile

from msgspec.structs import replace

from appliance.analysis.evidence import Analysis
from appliance.cli.tables import print_results
from appliance.domain.result import Result, Verdict, result_for
from appliance.errors import InputError
from appliance.imaging.series import Series, find_series
from appliance.pipeline import open_analyser
from appliance.reports.files import save_result
from appliance.reports.wording import describe_failure
from appliance.service.logs import locate, mute_libraries
from appliance.storage import make_private_folder
from appliance.terminal.exits import ExitCode, complain
from appliance.terminal.output import print_json, warn
from appliance.terminal.progress import progress_bar


def scan(
    paths: Sequence[Path],
    *,
    as_json: bool,
    out: Path | None,
    nifti: bool,
    model: str,
    backend: str,
    threshold: float | None,
) -> ExitCode:
    if nifti and not out:
        raise InputError("--nifti writes a file; give --out too.")
    mute_libraries()
    with progress_bar("Finding series"):
        found = find_series(paths)
    if out:
        _check_writable(out)
    faults: list[str] = []
    rows: list[tuple[str, Result]] = []
    try:
        for series, analysis in _analyse_all(found, model, backend, threshold, faults):
            saved = _save(series, analysis, out, faults, nifti=nifti) if out else analysis.result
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
    found: Sequence[Series], model: str, backend: str, threshold: float | None, faults: list[str]
) -> Iterator[tuple[Series, Analysis]]:
    with ExitStack() as stack:
        with progress_bar("Loading the model"):
            analyser = stack.enter_context(open_analyser(model, backend, threshold))
        warn(analyser.warnings)
        for number, series in enumerate(found, start=1):
            try:
                with progress_bar(f"Series {number} of {len(found)}") as on_progress:
                    analysis = analyser.analyse(series, on_progress)
            except Exception as error:
                faults.append(f"Series {number} could not be analysed ({locate(error)}); please report it.")
                # It still gets its line: silence would read as nothing found.
                reason, about = describe_failure(error), analyser.about
                analysis = Analysis(
                    result_for(
                        series,
                        Verdict.NOT_ASSESSABLE,
                        reason=reason,
                        model=about.model,
                        backend=about.backend,
                    )
                )
            warn(warning for warning in analysis.result.warnings if warning not in analyser.warnings)
            yield series, analysis


def _check_writable(out: Path) -> None:
    try:
        make_private_folder(out)
        TemporaryFile(dir=out).close()
    except OSError as error:
        raise InputError(f"{out} cannot be written ({error.strerror}); give another --out.") from error


def _save(series: Series, analysis: Analysis, out: Path, faults: list[str], *, nifti: bool) -> Result:
    """The verdict stands, whatever becomes of its files."""
    from appliance.reports.outputs import write_outputs  # highdicom is slow to load.

    result, folder = analysis.result, out / series.key
    try:
        result = replace(result, files=write_outputs(series, analysis, folder, nifti=nifti))
    except Exception as error:
        cause = error.strerror if isinstance(error, OSError) else locate(error)
        faults.append(f"The images and reports of a result were not saved in {out} ({cause}).")
    try:
        return save_result(result, folder)
    except OSError as error:
        faults.append(f"A result was not saved in {out} ({error.strerror}); check the disk.")
        return result
