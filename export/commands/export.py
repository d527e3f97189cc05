"""`clotwatch-model export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

#: That of the multi-axial paper's Table 1.
PAPER_CUT_OFF = 0.75
#: A model without a specialist keeps the score of release 0.1.0, for which this was chosen.
FORMAT_1_OPERATING_POINT = 0.93


def export(
    run: Annotated[Path, Argument(help="The folder of a finished training run.")],
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    name: Annotated[
        str | None, Option(show_default="the folder's", help="What results call the model.")
    ] = None,
    operating_point: Annotated[
        float | None,
        Option(
            min=0.001, max=1, show_default="from the run's folds", help="The least score that is reported."
        ),
    ] = None,
) -> None:
    """Write a run's networks as FP16 ONNX with their manifest, checked against PyTorch."""
    differences = write_model(run, out, name or out.resolve().name, operating_point or _operating_point(run))
    for network, difference in differences.items():
        print(f"{network}: within {difference:.3f} of PyTorch's probabilities")
    print(f"Wrote the model; use it with --model {out}")


def write_model(run: Path, out: Path, name: str, operating_point: float) -> dict[str, float]:
    """Returns each network's largest difference from PyTorch."""
    from export.onnx_export import export_model
    from export.training.plan import read_plan
    from export.training.run import read_networks

    plan = read_plan(run)
    return export_model(
        read_networks(run),
        out,
        name=name,
        operating_point=operating_point,
        training_cases=plan.seen_cases,
        credit=plan.credit,
        as_in_paper=plan.epochs is not None,
    )


def _operating_point(run: Path) -> float:
    """The run's own if its folds were scored, and otherwise its method's. It says which."""
    from engines.model import load_model
    from export.training.plan import read_plan
    from export.training.validation import read_validation

    if validation := read_validation(run):
        print(f"The operating point, {validation.operating_point}, was chosen on the folds' left-out scans:")
        for kind, tally in (("real", validation.real), ("synthetic", validation.synthetic)):
            print(
                f"  {tally.scans} {kind} scans: {tally.found} of {tally.emboli} emboli found, "
                f"{tally.false_positives} false positives"
            )
        return validation.operating_point
    plan = read_plan(run)
    if plan.epochs is not None:
        return PAPER_CUT_OFF
    if plan.is_of_format_1:
        return FORMAT_1_OPERATING_POINT
    point = load_model(plan.method).manifest.operating_point
    print(f"No fold of this run has been scored, so it takes the shipped model's operating point, {point}.")
    return point
