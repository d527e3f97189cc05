"""`clotwatch-model evaluate`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

from typer import Argument, Option

from appliance.errors import InputError
from engines.backend import BACKENDS


def evaluate(
    data: Annotated[
        list[Path], Argument(help="Folders of FUMPE, CAD-PE or READ, or with scans/ and masks/.")
    ],
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME_OR_DIR", show_default="default", help="Repeat to pool cross-validation folds."),
    ] = None,
    case: Annotated[
        list[str] | None, Option(metavar="NAME", help="Score only this case; repeatable.")
    ] = None,
    backend: Annotated[str, Option(metavar="NAME", help=f"One of: {', '.join(BACKENDS)}.")] = "auto",
    as_json: Annotated[bool, Option("--json", help="Print the report as one line of JSON.")] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write evaluation.json and froc.png here.")
    ] = None,
    include_trained: Annotated[
        bool, Option("--include-trained", help="Also score cases that every model trained on, and say so.")
    ] = False,
) -> None:
    """Score models on labelled scans that they did not train on: FROC, Dice, sensitivity and specificity."""
    import msgspec

    from appliance.terminal.output import print_json
    from appliance.terminal.progress import progress_bar
    from export.datasets import select_cases
    from export.evaluation.plot import plot_report
    from export.evaluation.run import evaluate_cases
    from export.evaluation.tables import print_report

    cases = select_cases(data, case or ())
    if out:
        # Found out now, not after an hour of scoring.
        with _writing(out):
            out.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=out).close()
    with progress_bar("Evaluating") as on_progress:
        report = evaluate_cases(
            cases, model or ["default"], backend, include_trained=include_trained, on_progress=on_progress
        )
    (print_json if as_json else print_report)(report)
    if out:
        with _writing(out):
            (out / "evaluation.json").write_bytes(msgspec.json.format(msgspec.json.encode(report)) + b"\n")
            plot_report(report).savefig(out / "froc.png")


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{folder} cannot be written ({error.strerror}); give another --out") from error
