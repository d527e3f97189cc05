"""`clotwatch dashboard`."""

import sys
from pathlib import Path

from appliance.dashboard.app import Dashboard
from appliance.errors import InputError
from appliance.ledger.database import reading


def dashboard(state: Path) -> int:
    with reading(state):
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise InputError("The dashboard needs a terminal; use `ssh -t`, or `clotwatch status`.")
    app = Dashboard(state)
    app.run()
    return app.return_code or 0
