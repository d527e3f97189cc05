"""`clotwatch-model reviews` and `compare`, which read the service's ledger."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from appliance.errors import InputError
from appliance.state import DEFAULT_STATE

State = Annotated[Path, Option(metavar="DIR", help="The service's state folder.", readable=False)]


def reviews(
    state: State = DEFAULT_STATE,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the CSV here instead of printing it.")
    ] = None,
) -> None:
    """Export the dashboard's reviews as a label file for `evaluate --labels`."""
    from appliance.ledger.database import reading
    from appliance.storage import write_atomically
    from export.validation.reviews import as_label_file, reviewed_studies

    if out and out.suffix.lower() != ".csv":
        raise InputError(f"{out} would hold CSV; give a name that ends in .csv")
    with reading(state) as db:
        reviewed = reviewed_studies(db)
    if not reviewed:
        raise InputError(f"no study in {state} has been reviewed; review some on the dashboard first")
    if out:
        write_atomically(out, as_label_file(reviewed.values()))
        print(f"Wrote the labels of {len(reviewed)} studies to {out}")
    else:
        sys.stdout.buffer.write(as_label_file(reviewed.values()))


def compare(
    state: State = DEFAULT_STATE,
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON for each shadow model.")] = False,
) -> None:
    """Compare the shadow model with the one in service, and both with the reviews."""
    from appliance.ledger.database import reading
    from appliance.terminal.output import print_json
    from export.validation.comparison import compare_shadows
    from export.validation.terminal import print_comparison

    with reading(state) as db:
        comparisons = compare_shadows(db)
    if not comparisons:
        raise InputError(
            f"no shadow model has judged a study in {state}; add [shadow] to the config, or see the log"
        )
    for comparison in comparisons:
        (print_json if as_json else print_comparison)(comparison)
