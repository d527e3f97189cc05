"""`clotwatch-model export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

#: Chosen on the cross-validation folds; see the model card.
OPERATING_POINT = 0.8
#: That of the multi-axial paper's Table 1.
PAPER_CUT_OFF = 0.75


def export(
    run: Annotated[Path, Argument(help="The folder of a finished training run.")],
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    name: Annotated[
        str | None, Option(show_default="the folder's", help="What results call the model.")
    ] = None,
    operating_point: Annotated[
        float | None,
        Option(min=0.001, max=1, show_default="the method's", help="The least score that is reported."),
    ] = None,
) -> None:
    """Write a run's networks as FP16 ONNX with their manifest, checked against PyTorch."""
    from export.onnx_export import export_model
    from export.training.plan import read_plan
    from export.training.run import read_networks

    plan = read_plan(run)
    differences = export_model(
        read_networks(run),
        out,
        name=name or out.resolve().name,
        operating_point=operating_point or (OPERATING_POINT if plan.method == "default" else PAPER_CUT_OFF),
        training_cases=plan.seen_cases,
        credit=plan.credit,
    )
    for network, difference in differences.items():
        print(f"{network}: within {difference:.3f} of PyTorch's probabilities")
    print(f"Wrote the model; use it with --model {out}")
