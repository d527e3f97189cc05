"""`clotwatch demo`."""

import sys

from appliance.cli.status import show_entries
from appliance.demo.run import run_demo, streaming
from appliance.service.logs import mute_libraries
from appliance.terminal.exits import ExitCode
from appliance.terminal.output import warn
from appliance.terminal.progress import progress_bar


def demo(*, as_json: bool, model: str, backend: str) -> ExitCode:
    mute_libraries()  # Our own log goes unheard too: the rows say all that it would.
    if not as_json and sys.stdin.isatty() and sys.stdout.isatty():
        from appliance.dashboard.app import Dashboard

        with streaming(model, backend) as state:
            app = Dashboard(state)
            app.run()
        return ExitCode.FAILED if app.return_code else ExitCode.OK
    with progress_bar("Demo") as on_progress:
        entries = run_demo(model, backend, on_progress)
    warn(dict.fromkeys(warning for entry in entries if entry.result for warning in entry.result.warnings))
    show_entries(entries, as_json=as_json)
    return ExitCode.FAILED if any(entry.failure for entry in entries) else ExitCode.OK
