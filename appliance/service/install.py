"""Sets up the systemd service for the installed package. It can be run again, and keeps the config."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from appliance.errors import InputError

TEMPLATES = Path(__file__).with_name("systemd")
CONFIG = "etc/clotwatch/clotwatch.toml"
FILES = {
    "clotwatch.sysusers": "etc/sysusers.d/clotwatch.conf",
    "clotwatch.tmpfiles": "etc/tmpfiles.d/clotwatch.conf",
    "clotwatch.toml": CONFIG,
    "clotwatch.service": "etc/systemd/system/clotwatch.service",
    "clotwatch-inbox.path": "etc/systemd/system/clotwatch-inbox.path",
    "clotwatch-inbox.service": "etc/systemd/system/clotwatch-inbox.service",
}
LINK = "usr/local/bin/clotwatch"
_PROGRAM = Path(sys.executable).with_name("clotwatch")
_USUAL_PROGRAM = "/opt/clotwatch/bin/clotwatch"
#: The unit's sandbox hides these.
_HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")


def install(root: Path, *, dry_run: bool) -> Iterator[str]:
    """Says each step before it takes it."""
    root, live = root.absolute(), root.absolute() == Path("/")
    for obstacle in _obstacles() if live else ():
        if not dry_run:
            raise InputError(obstacle)
        yield f"Would stop: {obstacle}"
    for template, place in FILES.items():
        target = root / place
        if place == CONFIG and target.exists():
            yield f"keep {target}"
            continue
        yield f"write {target}"
        if not dry_run:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.parent.chmod(target.parent.stat().st_mode | 0o555)
            target.write_text((TEMPLATES / template).read_text().replace(_USUAL_PROGRAM, _program()))
    yield from _link(root / LINK, dry_run=dry_run)
    for command in _commands(root, live=live):
        yield f"run {shlex.join(command)}"
        if not dry_run and (not shutil.which(command[0]) or subprocess.run(command).returncode):
            raise InputError(f"`{shlex.join(command)}` failed; mend that, and install again.")


def _link(link: Path, *, dry_run: bool) -> Iterator[str]:
    """Puts the command on everyone's path, unless the real file is there."""
    if link.exists() and not link.is_symlink():
        yield f"keep {link}"
        return
    yield f"link {link}"
    if not dry_run:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(_PROGRAM)


def _commands(root: Path, *, live: bool) -> Iterator[list[str]]:
    within = [] if live else [f"--root={root}"]
    yield ["systemd-sysusers", *within, str(root / FILES["clotwatch.sysusers"])]
    yield ["systemd-tmpfiles", *within, "--create", str(root / FILES["clotwatch.tmpfiles"])]
    yield ["systemctl", *within, "enable", "clotwatch"]
    if live:
        yield ["systemctl", "daemon-reload"]
        yield ["systemctl", "restart", "clotwatch"]


def _obstacles() -> Iterator[str]:
    if os.geteuid():
        yield "Installing the service needs root; run it with sudo."
    if not Path("/run/systemd/system").is_dir():
        yield "This machine does not run systemd; start `clotwatch serve` by other means."
    for path in (Path(sys.executable), Path(sys.executable).resolve(), Path(__file__).resolve()):
        if hidden := next((folder for folder in _HIDDEN if path.is_relative_to(folder)), None):
            yield f"The service cannot see {hidden}, where Clotwatch or its Python lies; install it in /opt."
            return


def _program() -> str:
    """Quoted for a unit file."""
    return '"{}"'.format(str(_PROGRAM).replace("%", "%%"))
