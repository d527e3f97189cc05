"""`clotwatch serve`."""

import os
import signal

import typer

from appliance.errors import ClotwatchError, SettingError
from appliance.service.config import Config
from appliance.service.daemon import Daemon, jobs_for
from appliance.service.logs import start_logging
from appliance.terminal.exits import ExitCode, complain


def serve(config: Config) -> None:
    config.check()
    start_logging()
    daemon = Daemon(config, jobs_for(config))

    def stop(*_: object) -> None:
        daemon.stop()
        # A second Ctrl-C ends the process at once, which the ledger survives. A second SIGTERM must not:
        # `timeout` and other wrappers send one to their child and another to its process group.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        daemon.run()
    except ClotwatchError as error:
        # The unit is not restarted after BAD_INPUT, but a port in use or a missing share may come right.
        if "NOTIFY_SOCKET" not in os.environ or isinstance(error, SettingError):
            raise
        complain(str(error))
        raise typer.Exit(ExitCode.TRY_AGAIN) from error
