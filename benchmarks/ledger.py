"""Times `status`, the dashboard, `backup`, `erase` and `restore` on a ledger of 100,000 studies. Needs tmux.

python benchmarks/ledger.py
"""

import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import CLOTWATCH, median_seconds, run_clotwatch
from serving import serving, wait_for

from appliance.dashboard.feed import read_work
from appliance.domain.history import Judged
from appliance.domain.result import Verdict, result_for
from appliance.domain.states import SeriesState
from appliance.imaging.header import Header
from appliance.imaging.series import Series
from appliance.ledger import audit, reviews
from appliance.ledger.database import open_database
from appliance.ledger.ledger import Ledger
from appliance.ledger.studies import Filter

STUDIES = 100_000
IDLE_S = 15


def fill(state):
    with open_database(state) as db:
        db.execute("PRAGMA synchronous = OFF")
        ledger = Ledger(db)
        for number in range(STUDIES):
            uid = f"1.2.826.123456789.{number}"
            series = Series(uid, uid, uid, f"A{number}", 270, (), True, (Header(Path()),))
            verdict = Verdict.NOT_DETECTED if number % 10 else Verdict.SUSPECTED
            result = result_for(series, verdict, model="default", backend="cpu", timings_ms={"detect": 2000})
            row = ledger.receive(series, {}, set())
            ledger.judge(row, Judged(row.id, result), None, set(), SeriesState.DONE)
            if verdict is Verdict.SUSPECTED:
                reviews.record(db, row.id, None, reviews.Judgement.RIGHT, "reader", result.finished_at)
                for action in ("open", "review"):
                    audit.record(db, audit.AuditEntry(result.finished_at, "reader", action, [row.id]))
        db.execute("UPDATE results SET reported = 1")
        db.execute("UPDATE series SET patient_id = 'MRN-' || id")


def time_governance(folder):
    state, backup = folder / "state", folder / "backup.tar"
    for command, *arguments in (
        ("backup", backup),
        ("erase", "--patient-id=MRN-1", "--yes"),
        ("restore", backup, "--yes"),
    ):
        start = time.perf_counter()
        run_clotwatch(command, "--state", state, *arguments)
        print(f"{command:<22} {time.perf_counter() - start:6.2f} s", flush=True)


def time_dashboard(folder):
    def tmux(*words):
        return subprocess.check_output(["tmux", "-u", "-S", folder / "tmux", *words], text=True)

    def cpu_s():
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")

    start = time.perf_counter()
    pid = int(
        tmux("new-session", "-dP", "-F#{pane_pid}", CLOTWATCH, "dashboard", "--state", folder / "state")
    )
    try:
        shown = wait_for(lambda: "SUSPECTED" in tmux("capture-pane", "-p"))
        print(f"dashboard, to its rows {shown - start:6.2f} s")
        time.sleep(2)
        before = cpu_s()
        time.sleep(IDLE_S)
        print(f"dashboard, idle        {(cpu_s() - before) / IDLE_S:6.1%} of a core")
    finally:
        tmux("kill-server")


def main():
    with TemporaryDirectory() as name:
        (state := Path(name, "state")).mkdir()
        fill(state)
        with serving(Path(name)):
            steps = {
                "--help": lambda: run_clotwatch("--help"),
                "status": lambda: run_clotwatch("status", "--state", state),
                "status --check": lambda: run_clotwatch("status", "--state", state, "--check"),
                "status --json, all": lambda: run_clotwatch("status", "--state", state, "--json"),
                "audit": lambda: run_clotwatch("audit", "--state", state),
                "dashboard, refresh": lambda: read_work(state, "", Filter.ALL),
                "dashboard, search": lambda: read_work(state, "a1234", Filter.ALL),
            }
            for label, seconds in median_seconds(steps, 3).items():
                print(f"{label:<22} {seconds:6.2f} s", flush=True)
            time_dashboard(Path(name))
            time_governance(Path(name))


if __name__ == "__main__":
    main()
