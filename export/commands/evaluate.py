"""`clotwatch-model evaluate`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

from typer import Argument, Option

from appliance.errors import InputError
from appliance.storage import make_private_folder, write_atomically
from engines.backend import BACKENDS

#: Where a validation from labels goes, unless --out says otherwise.
DEFAULT_OUT = Path("clotwatch-validation")


def evaluate(
    data: Annotated[
        list[Path],
        Argument(help="With --labels, a PACS export. Otherwise FUMPE, CAD-PE, READ, or scans/ and masks/."),
    ],
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="A CSV or xlsx file with a yes or a no for each study.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME_OR_DIR", show_default="default", help="With masks, repeat it to pool folds."),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(min=0.0001, max=1, show_default="the model's", help="The least score that is reported."),
    ] = None,
    backend: Annotated[str, Option(metavar="NAME", help=f"One of: {', '.join(BACKENDS)}.")] = "auto",
    as_json: Annotated[bool, Option("--json", help="Print the report as one line of JSON.")] = False,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help=f"Write the report here, and resume from here. Labels: {DEFAULT_OUT}."),
    ] = None,
    check: Annotated[bool, Option("--check", help="Match the labels to the studies, and stop.")] = False,
    id_column: Annotated[
        str | None, Option(metavar="HEADER", help="The column that names the studies, if that is unclear.")
    ] = None,
    label_column: Annotated[
        str | None, Option(metavar="HEADER", help="The column of yes and no, if that is unclear.")
    ] = None,
    case: Annotated[
        list[str] | None, Option(metavar="NAME", help="With masks, score only this case; repeatable.")
    ] = None,
    include_trained: Annotated[
        bool, Option("--include-trained", help="With masks, also score cases that every model trained on.")
    ] = False,
) -> None:
    """Score a model on a hospital's studies from a spreadsheet, or on scans whose emboli are outlined."""
    from appliance.service.logs import mute_libraries

    mute_libraries()
    models = model or ["default"]
    if labels is None:
        if check or id_column or label_column:
            raise InputError("--check, --id-column and --label-column are for a label file; give --labels")
        _by_masks(data, case or [], models, threshold, backend, out, as_json, include_trained)
    elif case or len(models) > 1:
        raise InputError("--labels scores one model on every labelled study; give one --model and no --case")
    else:
        columns = id_column, label_column
        _by_labels(data, labels, columns, models[0], threshold, backend, out or DEFAULT_OUT, as_json, check)


def _by_labels(
    exports: list[Path],
    labels: Path,
    columns: tuple[str | None, str | None],
    model: str,
    threshold: float | None,
    backend: str,
    out: Path,
    as_json: bool,
    check: bool,
) -> None:
    from appliance.reports.wording import printable
    from appliance.terminal.output import print_json
    from engines.model import load_model
    from export.validation.analysis import open_study_jobs
    from export.validation.files import PAGE_NAME, write_files
    from export.validation.labels import read_labels
    from export.validation.run import matched_studies, validate
    from export.validation.terminal import print_site_report

    tables, loaded = read_labels(labels, *columns), load_model(model).with_threshold(threshold)
    _check_writable(out)
    with matched_studies(exports, tables, out, ignored=[labels]) as (inventory, pairing):
        for line in pairing.describe():
            print(printable(line), file=sys.stderr)
        if check:
            return
        validation = validate(
            inventory, pairing, loaded, partial(open_study_jobs, model, backend, threshold), out
        )
    with _writing(out):
        write_files(validation, out)
    (print_json if as_json else print_site_report)(validation.report)
    print(f"The report is {out / PAGE_NAME}", file=sys.stderr)


def _by_masks(
    data: list[Path],
    names: list[str],
    models: list[str],
    threshold: float | None,
    backend: str,
    out: Path | None,
    as_json: bool,
    include_trained: bool,
) -> None:
    import msgspec

    from appliance.terminal.output import print_json
    from export.datasets import select_cases
    from export.evaluation.plot import plot_report
    from export.evaluation.progress import progress_with_time_left
    from export.evaluation.run import evaluate_cases
    from export.evaluation.tables import print_report

    cases = select_cases(data, names)
    if out:
        _check_writable(out)
    with progress_with_time_left("Evaluating") as on_progress:
        report = evaluate_cases(
            cases,
            models,
            backend,
            threshold=threshold,
            include_trained=include_trained,
            out=out,
            on_progress=on_progress,
        )
    (print_json if as_json else print_report)(report)
    if out:
        with _writing(out):
            write_atomically(
                out / "evaluation.json", msgspec.json.format(msgspec.json.encode(report)) + b"\n"
            )
            plot_report(report).savefig(out / "froc.png")


def _check_writable(out: Path) -> None:
    """This is found out now, and not after an hour of scoring."""
    with _writing(out):
        make_private_folder(out)
        TemporaryFile(dir=out).close()


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{folder} cannot be written ({error.strerror}); give another --out") from error
