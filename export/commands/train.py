"""`clotwatch-model prepare` and `train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from appliance.errors import InputError
from export.commands.export import export

Seeds = Annotated[
    Path | None,
    Option(
        metavar="FILE", exists=True, help="Points in each scan's vessels; else the shipped model places them."
    ),
]


def prepare(
    data: Annotated[
        list[Path], Argument(help="Folders of FUMPE, CAD-PE or READ, or with scans/ and masks/.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The pack's folder.")],
    seeds: Seeds = None,
) -> None:
    """Label the anatomy of scans and pack them, to train on them often or on another machine."""
    print(f"{out} holds {len(_fill_pack(data, out, seeds))} packed scans.")


def train(
    data: Annotated[list[Path], Argument(help="Folders of labelled scans, or packs made by `prepare`.")],
    out: Annotated[Path, Option(metavar="DIR", help="The run's folder. Repeat the command to resume it.")],
    seeds: Seeds = None,
    leave_out: Annotated[
        list[str] | None, Option(metavar="NAME", help="Keep this case unseen; repeatable.")
    ] = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="NAME_OR_DIR", help="Fine-tune this model.")
    ] = None,
    length: Annotated[float, Option(min=0, help="A multiple of the usual number of steps.")] = 1.0,
    seed: Annotated[int, Option(min=0, help="Of all random choices.")] = 0,
    then_export: Annotated[bool, Option("--export/--no-export", help="Write the model to DIR/model.")] = True,
) -> None:
    """Train a model on labelled scans and synthetic clots, on a GPU where there is one."""
    import torch

    from appliance.cli.progress import progress_bar
    from export.pack import SUFFIX
    from export.training.run import make_plan, train_run

    packed = {folder: sorted(folder.glob(f"*{SUFFIX}")) for folder in data}
    unpacked = [folder for folder in data if not packed[folder]]
    files = [file for files in packed.values() for file in files]
    files += _fill_pack(unpacked, out / "pack", seeds) if unpacked else []
    by_name = {file.stem: file for file in files}
    if unknown := sorted(set(leave_out or ()) - by_name.keys()):
        raise InputError(f"there is no case named {unknown[0]} to leave out; check --leave-out")
    files = [file for name, file in sorted(by_name.items()) if name not in (leave_out or ())]

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    plan = make_plan(files, device, start_from=start_from, seed=seed, length=length)
    with progress_bar(f"Training on {device.type}") as on_progress:
        train_run(out, plan, files, device, on_progress)
    if then_export:
        export(out, out / "model", name=out.resolve().name)


def _fill_pack(data: list[Path], pack: Path, seeds: Path | None) -> list[Path]:
    from appliance.cli.progress import progress_bar
    from export.labelling.seeds import read_seeds
    from export.packing import fill_pack

    with progress_bar("Labelling anatomy") as on_progress:
        return fill_pack(data, pack, read_seeds(seeds) if seeds else {}, on_progress)
