"""The commands and their options. Each imports its work when it is called, so that `--help` is instant."""

import sys
from contextlib import nullcontext
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated

import typer

from appliance.domain.result import NOTICE
from appliance.state import DEFAULT_STATE
from appliance.terminal.exits import explained
from engines.backend import BACKENDS

app = typer.Typer(
    help=f"Finds pulmonary emboli in CT angiograms. {NOTICE}",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

#: Tells a command that it may change the whole process, which it may not as a guest of another program.
_OWN_PROCESS = object()
MODEL = typer.Option(metavar="NAME_OR_DIR", help="A shipped model's name, or a model folder.")
BACKEND = typer.Option(metavar="NAME", help=f"One of: {', '.join(BACKENDS)}.")
STATE = typer.Option(metavar="DIR", help="The daemon's folder for its ledger and results.", readable=False)
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line, one line a series.")]


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"clotwatch {version('clotwatch')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


@app.command()
@explained()
def demo(
    json: Json = False, model: Annotated[str, MODEL] = "default", backend: Annotated[str, BACKEND] = "auto"
) -> None:
    """Send generated phantoms through a real hot folder, and watch the dashboard."""
    from appliance.cli.demo import demo

    raise typer.Exit(demo(as_json=json, model=model, backend=backend))


@app.command()
@explained()
def scan(
    context: typer.Context,
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="DICOM files or folders.", readable=False)
    ],
    json: Json = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each result here: JSON, DICOM and HTML.")
    ] = None,
    nifti: Annotated[bool, typer.Option("--nifti", help="With --out, write a NIfTI mask too.")] = False,
    model: Annotated[str, MODEL] = "default",
    backend: Annotated[str, BACKEND] = "auto",
    threshold: Annotated[
        float | None,
        typer.Option(min=0.0001, max=1, show_default="the model's", help="The least score that is reported."),
    ] = None,
) -> None:
    """Analyse every series under the paths."""
    from appliance.cli.head_start import head_start

    with head_start(model, backend) if context.obj is _OWN_PROCESS else nullcontext():
        from appliance.cli.scan import scan

    raise typer.Exit(
        scan(paths, as_json=json, out=out, nifti=nifti, model=model, backend=backend, threshold=threshold)
    )


@app.command()
@explained()
def serve(
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings, in TOML.")] = None,
    inbox: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to watch.")] = None,
    state: Annotated[Path | None, STATE] = None,
    model: Annotated[str | None, MODEL] = None,
    backend: Annotated[str | None, BACKEND] = None,
) -> None:
    """Watch a hot folder and analyse each series that arrives."""
    from appliance.cli.serve import serve
    from appliance.service.config import load_config

    serve(load_config(config, inbox=inbox, state=state, model=model, backend=backend))


@app.command()
@explained()
def status(
    state: Annotated[Path, STATE] = DEFAULT_STATE,
    json: Json = False,
    last: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the latest N series.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only say whether the service is well; exit 0 if it is.")
    ] = False,
) -> None:
    """List the daemon's series, each with its latest result, and say what is wrong."""
    from appliance.cli import status

    if check:
        raise typer.Exit(status.check(state, as_json=json))
    status.status(state, as_json=json, last=last)


@app.command()
@explained()
def dashboard(state: Annotated[Path, STATE] = DEFAULT_STATE) -> None:
    """Show the daemon's health, queue, latency and detections."""
    from appliance.cli.dashboard import dashboard

    raise typer.Exit(dashboard(state))


@app.command()
@explained()
def audit(
    state: Annotated[Path, STATE] = DEFAULT_STATE,
    json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object a line, one line an action.")
    ] = False,
) -> None:
    """List who revealed a name, opened, acknowledged, reviewed, resent or erased."""
    from appliance.cli.audit import audit

    audit(state, as_json=json)


@app.command()
@explained()
def erase(
    patient_id: Annotated[str, typer.Option(metavar="ID", help="The Patient ID, as the scans state it.")],
    state: Annotated[Path, STATE] = DEFAULT_STATE,
    issuer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who issued the ID, if several do.")
    ] = None,
    inbox: Annotated[Path | None, typer.Option(metavar="DIR", help="If not the one last watched.")] = None,
    yes: Yes = False,
) -> None:
    """Remove one patient from the state folder and the inbox, for good."""
    from appliance.cli.governance import erase

    raise typer.Exit(erase(state, patient_id, issuer=issuer, inbox=inbox, yes=yes))


@app.command()
@explained()
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The tar file to write.", readable=False)],
    state: Annotated[Path, STATE] = DEFAULT_STATE,
    no_scans: Annotated[bool, typer.Option("--no-scans", help="Leave out the archived scans.")] = False,
) -> None:
    """Copy the ledger, the results and the scans into one file, while the daemon runs."""
    from appliance.cli.governance import backup

    backup(state, file, scans=not no_scans)


@app.command()
@explained()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file that `backup` wrote.", readable=False)],
    state: Annotated[Path, STATE] = DEFAULT_STATE,
    yes: Yes = False,
) -> None:
    """Put a backup back, whether or not the daemon runs."""
    from appliance.cli.governance import restore

    restore(state, file, yes=yes)


@app.command()
@explained()
def commission(
    config: Annotated[Path, typer.Option(metavar="FILE", help="The running service's settings.")] = Path(
        "/etc/clotwatch/clotwatch.toml"
    ),
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Only write the phantom here, to send by other means.")
    ] = None,
) -> None:
    """Send a phantom with clots through the running service, as a real alert goes. It pages."""
    from appliance.cli.commission import commission

    raise typer.Exit(commission(config, save=save))


@app.command()
@explained()
def install(
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be done, and do nothing.")
    ] = False,
    root: Annotated[Path, typer.Option(metavar="DIR", help="Set up this tree, and start nothing.")] = Path(
        "/"
    ),
) -> None:
    """Set up and start the systemd service."""
    from appliance.service.install import install

    for step in install(root, dry_run=dry_run):
        print(step, flush=True)


@app.command()
@explained()
def build(model: Annotated[str | None, MODEL] = None, backend: Annotated[str | None, BACKEND] = None) -> None:
    """Compile the model for this machine, and cache it. As root, do so for the installed service."""
    from appliance.cli.build import build

    build(model=model, backend=backend)


@app.command()
@explained()
def doctor(
    json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object a line, one line a check.")
    ] = False,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check these settings, and call each destination.")
    ] = None,
    model: Annotated[str | None, MODEL] = None,
    backend: Annotated[str | None, BACKEND] = None,
) -> None:
    """Check this machine end to end; exit 0 if it is fit for service."""
    from appliance.cli.doctor import doctor

    raise typer.Exit(doctor(as_json=json, file=config, model=model, backend=backend))


@app.command()
@explained()
def qualify(
    scan: Annotated[Path, typer.Argument(help="One CT angiogram with emboli, as DICOM.", readable=False)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The report to write.")] = Path(
        "qualification.json"
    ),
    repeats: Annotated[int, typer.Option(metavar="N", min=1, help="Timed runs of the scan.")] = 7,
    model: Annotated[str, MODEL] = "default",
    backend: Annotated[str, BACKEND] = "auto",
) -> None:
    """Compare this machine's GPU with its CPU, from single operators to a whole scan, and time it."""
    from appliance.cli.qualify import qualify

    raise typer.Exit(qualify(scan, out=out, repeats=repeats, model=model, backend=backend))


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A scan's text may not fit the locale.
    app(prog_name="clotwatch", obj=_OWN_PROCESS)
