import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from appliance.service.config import Config, load_config
from appliance.service.install import CONFIG, install

SYSTEMD = Path(__file__).parents[3] / "systemd"


def run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"needs {program}, from systemd")
    return subprocess.run([program, *arguments], capture_output=True, text=True)


@pytest.fixture
def unit(tmp_path):
    """The unit, with programs that exist here."""
    path = tmp_path / "clotwatch.service"
    path.write_text((SYSTEMD / path.name).read_text().replace("/opt/clotwatch/bin/clotwatch", sys.executable))
    return path


def test_unit_verifies(unit):
    verified = run("systemd-analyze", "verify", unit)
    assert verified.returncode == 0, verified.stderr
    assert unit.name not in verified.stderr


def test_unit_is_sandboxed(unit):
    rated = run("systemd-analyze", "security", "--offline=true", "--threshold=30", unit)
    assert rated.returncode == 0, rated.stdout


def test_sysusers_makes_every_group_that_the_unit_names(tmp_path):
    (tmp_path / "etc").mkdir()
    made = run("systemd-sysusers", "--dry-run", f"--root={tmp_path}", SYSTEMD / "clotwatch.sysusers")
    lines = re.findall(
        r"^(?:Group|SupplementaryGroups)=(.*)", (SYSTEMD / "clotwatch.service").read_text(), re.MULTILINE
    )
    assert set(re.findall(r"Creating group '(.+?)'", made.stderr)) == set(" ".join(lines).split())


def test_example_config_shows_the_defaults_and_the_inbox_that_tmpfiles_makes(tmp_path):
    uncommented = tmp_path / "clotwatch.toml"
    uncommented.write_text(re.sub(r"(?m)^#(?=\w)", "", (SYSTEMD / "clotwatch.toml").read_text()))
    (inbox,) = re.findall(r"(?m)^d (\S+)", (SYSTEMD / "clotwatch.tmpfiles").read_text())
    assert load_config(uncommented) == load_config(SYSTEMD / "clotwatch.toml") == Config(inbox=Path(inbox))


def test_examples_in_the_config_are_valid(tmp_path):
    examples = (SYSTEMD / "clotwatch.toml").read_text().partition("# [receiver]")
    (tmp_path / "c.toml").write_text('inbox = "/in"\n' + re.sub(r"(?m)^# ", "", "".join(examples[1:])))
    config = load_config(tmp_path / "c.toml")
    assert (config.receiver.port, config.metrics.port, len(config.destinations)) == (11112, 9464, 4)


def test_dry_run_changes_nothing(tmp_path):
    steps = list(install(tmp_path, dry_run=True))
    assert f"write {tmp_path}/etc/systemd/system/clotwatch.service" in steps
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.geteuid() or not shutil.which("systemctl"), reason="needs root and systemd")
def test_install_makes_a_working_tree_and_keeps_an_edited_config(tmp_path):
    list(install(tmp_path, dry_run=False))
    config, unit = tmp_path / CONFIG, tmp_path / "etc/systemd/system/clotwatch.service"
    config.write_text("edited")
    list(install(tmp_path, dry_run=False))
    assert (config.read_text(), config.stat().st_mode & 0o777) == ("edited", 0o640)
    assert (tmp_path / "var/spool/clotwatch").stat().st_mode & 0o7777 == 0o2770
    assert (unit.parent / "multi-user.target.wants" / unit.name).is_symlink()
    assert (tmp_path / "usr/local/bin/clotwatch").resolve() == Path(sys.executable).with_name("clotwatch")
    assert run("systemd-analyze", "verify", *unit.parent.glob("clotwatch*")).returncode == 0
