"""`clotwatch demo`."""

import sys

from appliance.cli.exits import ExitCode
from appliance.cli.output import warn
from appliance.cli.progress import progress_bar
from appliance.cli.status import show_entries
from appliance.demo.run import run_demo, streaming
from appliance.service.logs import mute_libraries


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
