"""The commands of docs/deployment.md, run as they stand in a container that boots systemd."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.appliance.cli.commands import ROOT
from tests.appliance.service.kit import eventually, write_tiny

PREPARED_ROOT = os.environ.get("CLOTWATCH_SYSTEMD_ROOT")
CONFIG = "/etc/clotwatch/clotwatch.toml"
SETTINGS = """
inbox = "/var/spool/clotwatch"
receiver = { host = "127.0.0.1", callers = { CT1 = "127.0.0.1" } }
pacs = [{ name = "PACS", host = "127.0.0.1", port = 4242, ae_title = "PACS" }]
timing = { stall_s = 2 }
retention = { move_after_s = 1, min_free_gb = 0.1 }
"""

pytestmark = pytest.mark.skipif(
    not PREPARED_ROOT, reason="needs CLOTWATCH_SYSTEMD_ROOT, from .ci/systemd-root"
)


def commands(heading):
    """The shell blocks of one section of the manual."""
    section = (ROOT / "docs/deployment.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"(?s)```sh\n(.*?)```", section)


@pytest.fixture
def machine(tmp_path):
    """Runs shell commands in the container. It has a network of its own, and sees `tmp_path` as /mnt."""

    def init():
        assert container.poll() is None
        children = Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text().split()
        return next((pid for pid in children if Path(f"/proc/{pid}/root/run/systemd/private").exists()), None)

    def run(*scripts, check=True):
        shell = f"nsenter --all --target={pid} env -i PATH=/usr/local/bin:/usr/bin:/usr/sbin sh -ec".split()
        for script in scripts:
            done = subprocess.run([*shell, script], capture_output=True, text=True, timeout=900)
            said = script + done.stdout + done.stderr
            assert not (check and done.returncode), said + run("journalctl -n 30").stdout
        return done

    tmp_path.chmod(0o755)
    boot = "--boot --quiet --register=no --keep-unit --private-network --volatile=overlay --console=passive"
    folders = f"--directory={PREPARED_ROOT}", f"--bind-ro={tmp_path}:/mnt"
    with subprocess.Popen(["systemd-nspawn", *boot.split(), *folders]) as container:
        try:
            pid = eventually(init, patience_s=300)
            run("systemctl is-system-running --wait", check=False)
            yield run
        finally:
            container.terminate()


def test_manual_installs_commissions_upgrades_rolls_back_and_uninstalls(machine, tmp_path):
    def verdicts():
        rows = map(json.loads, machine("clotwatch status --json").stdout.splitlines())
        return [row["verdict"] for row in rows if row["state"] == "done"]

    def unit():
        shown = machine("systemctl show clotwatch -p ActiveState,NRestarts,Result").stdout
        return dict(line.split("=") for line in shown.splitlines())

    subprocess.check_call([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT])
    write_tiny(tmp_path / "open/study", seed=1), write_tiny(tmp_path / "closed/study", seed=2)
    (tmp_path / "settings.toml").write_text(SETTINGS)
    machine("mv /wheels /opt/clotwatch-wheels && cp /mnt/*.whl /opt/clotwatch-wheels", *commands("Install"))

    machine(f"""
        mkdir /srv/pacs && systemd-run /usr/bin/storescp -od /srv/pacs 4242
        cat /mnt/settings.toml >{CONFIG} && systemctl restart clotwatch""")
    assert re.search(r"ok +PACS +delivered", machine(*commands("Commission")).stdout)
    machine("clotwatch commission --save /srv/phantom")
    machine("/usr/bin/storescu -aet CT1 -aec CLOTWATCH 127.0.0.1 11112 /srv/phantom/*")
    assert eventually(lambda: verdicts() == ["suspected"] * 2, patience_s=300)

    # A plain copy keeps modes that the daemon could neither empty nor, for the second, read.
    machine("""
        useradd --create-home --groups clotwatch-inbox sender
        cd /home/sender && cp -r /mnt/open /mnt/closed . && chown -R sender: . && chmod -R go= closed
        runuser -u sender -- cp -r open closed /var/spool/clotwatch""")
    assert eventually(lambda: len(verdicts()) == 4, patience_s=300)
    assert eventually(lambda: not machine("find /var/spool/clotwatch -type f").stdout, patience_s=300)

    # What root rewrites must stay open to the daemon's user.
    before = verdicts()
    machine("clotwatch backup /srv/backup.tar && clotwatch erase --patient-id PHANTOM-1 --yes")
    assert len(verdicts()) == 3
    machine("clotwatch restore /srv/backup.tar", "test -z $(find /var/lib/clotwatch ! -user clotwatch)")
    assert eventually(lambda: not machine("clotwatch status --check", check=False).returncode)

    keep, _new_environment, upgrade = commands("Upgrade")
    machine(keep, upgrade, "clotwatch erase --patient-id PHANTOM-2 --yes", *commands("Roll back"))
    assert verdicts() == before
    machine("systemctl stop clotwatch")
    assert unit() == {"ActiveState": "inactive", "NRestarts": "0", "Result": "success"}

    machine(f"sed -i s/move_after_s/move_afer_s/ {CONFIG} && ! systemctl start clotwatch")
    assert unit() == {"ActiveState": "failed", "NRestarts": "0", "Result": "exit-code"}
    assert eventually(lambda: "did you mean `move_after_s`?" in machine("journalctl -u clotwatch").stdout)

    machine(*commands("Uninstall"))
    assert not machine("find /etc /opt /usr /var -name '*clotwatch*'; ! grep clotwatch /etc/group").stdout
