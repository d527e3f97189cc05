"""`clotwatch-model prepare` and `train`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from appliance.errors import InputError
from export.commands.export import export, write_model

#: By preset. The narrow U-Net takes 1 MB, and the paper's 15.
WIDTHS = {"synthesis": 8, "paper": 32}
FOLDS = 2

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
    print(
        f"{out} holds {len(_fill_pack(data, out, seeds))} packed scans, of which two are generated phantoms."
    )


def train(
    data: Annotated[list[Path], Argument(help="Folders of labelled scans, or packs made by `prepare`.")],
    out: Annotated[Path, Option(metavar="DIR", help="The run's folder. Repeat the command to resume it.")],
    method: Annotated[
        Literal["default", "unet-2d", "unet-2.5d", "unet-3axis"], Option(help="The kind of detector.")
    ] = "default",
    preset: Annotated[
        Literal["synthesis", "paper"], Option(help="Add synthetic clots, or follow the paper's recipe.")
    ] = "synthesis",
    width: Annotated[
        int | None, Option(min=1, show_default="8; the paper's 32", help="Of the paper's U-Nets.")
    ] = None,
    seeds: Seeds = None,
    leave_out: Annotated[
        list[str] | None, Option(metavar="NAME", help="Keep this case unseen; repeatable.")
    ] = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="NAME_OR_DIR", help="Fine-tune this model or run.")
    ] = None,
    length: Annotated[float, Option(min=0, help="A multiple of the usual number of steps.")] = 1.0,
    minutes: Annotated[
        float | None, Option(min=0.01, help="Train the detector this long, and the others for less.")
    ] = None,
    folds: Annotated[
        int | None,
        Option(min=0, show_default="2; U-Nets 0", help="Models that leave patients out, to validate on."),
    ] = None,
    validate_on: Annotated[
        list[str] | None,
        Option(metavar="NAME", show_default="all", help="Deal only this case to the folds; repeatable."),
    ] = None,
    seed: Annotated[int, Option(min=0, help="Of all random choices.")] = 0,
    then_export: Annotated[bool, Option("--export/--no-export", help="Write the model to DIR/model.")] = True,
) -> None:
    """Train a model on labelled scans and synthetic clots, on a GPU where there is one."""
    from appliance.terminal.progress import progress_bar
    from export.datasets import select_cases
    from export.training import run
    from export.training.plan import Plan

    if method == "default" and (width or preset == "paper"):
        raise InputError("--width and --preset paper are for the paper's U-Nets; name one with --method")
    if preset == "paper" and (seeds or minutes or folds or validate_on):
        raise InputError(
            "--preset paper takes no --seeds, --minutes, --folds or --validate-on; leave them out"
        )
    if folds is None:
        folds = FOLDS if method == "default" else 0
    if validate_on and not folds:
        raise InputError("--validate-on names cases for the folds to leave out; give --folds too")
    width = width or WIDTHS[preset]
    plan = partial(
        Plan, method=method, width=width, start_from=start_from, seed=seed, length=length, minutes=minutes
    )
    title = f"Training on {run.training_device().type}"
    if preset == "paper":
        cases = _less({case.name: case for case in select_cases(data)}, leave_out or [])
        with progress_bar(title) as on_progress:
            run.train_as_in_paper(out, plan(cases=tuple(cases)), list(cases.values()), on_progress)
    else:
        files = _less(_by_name(_packed(data, out / "pack", seeds)), leave_out or [])
        with progress_bar(title) as on_progress:
            run.train_on_synthesis(
                out,
                plan(cases=tuple(files)),
                files,
                folds=folds,
                validate_on=validate_on or [],
                on_progress=on_progress,
            )
        if then_export:
            _validate_folds(out, files)
    if then_export:
        export(out, out / "model", name=out.resolve().name)


def _validate_folds(run: Path, files: dict[str, Path]) -> None:
    """Export the folds and score them, unless an earlier call has."""
    from appliance.terminal.progress import progress_bar
    from export.onnx_export import set_operating_point
    from export.training.folds import fold_folders
    from export.training.plan import read_plan
    from export.training.validation import read_validation, validate, write_validation

    left_out = {fold: read_plan(fold).left_out for fold in fold_folders(run, read_plan(run))}
    if not any(left_out.values()) or read_validation(run):
        return
    models = {fold / "model": [files[name] for name in names] for fold, names in left_out.items()}
    for model in models:
        write_model(model.parent, model, f"{run.resolve().name}-{model.parent.name}", operating_point=0.5)
    with progress_bar("Scoring the folds") as on_progress:
        validation = validate(models, on_progress)
    for model in models:
        set_operating_point(model, validation.operating_point)
    write_validation(validation, run)


def _less[T](by_name: dict[str, T], leave_out: list[str]) -> dict[str, T]:
    if unknown := sorted(set(leave_out) - by_name.keys()):
        raise InputError(f"there is no case named {unknown[0]} to leave out; check --leave-out")
    return {name: by_name[name] for name in sorted(by_name) if name not in leave_out}


def _by_name(files: list[Path]) -> dict[str, Path]:
    """Every pack holds the same phantoms."""
    by_name: dict[str, Path] = {}
    for file in files:
        if by_name.setdefault(file.stem, file) != file and not file.stem.startswith("phantom-"):
            raise InputError(
                f"two cases are named {file.stem}; give each patient once, under a name of their own"
            )
    return by_name


def _packed(data: list[Path], pack: Path, seeds: Path | None) -> list[Path]:
    from export.pack import SUFFIX

    packed = {folder: sorted(folder.glob(f"*{SUFFIX}")) for folder in data}
    unpacked = [folder for folder in data if not packed[folder]]
    files = [file for files in packed.values() for file in files]
    return files + (_fill_pack(unpacked, pack, seeds) if unpacked else [])


def _fill_pack(data: list[Path], pack: Path, seeds: Path | None) -> list[Path]:
    from appliance.terminal.progress import progress_bar
    from export.labelling.seeds import read_seeds
    from export.packing import fill_pack

    with progress_bar("Labelling anatomy") as on_progress:
        return fill_pack(data, pack, read_seeds(seeds) if seeds else {}, on_progress)
