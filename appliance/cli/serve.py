"""`clotwatch serve`."""

import signal

from appliance.service.config import Config
from appliance.service.daemon import Daemon, station_for
from appliance.service.logs import start_logging


def serve(config: Config) -> None:
    start_logging()
    daemon = Daemon(config, station_for(config))

    def stop(*_: object) -> None:
        daemon.stop()
        # A second Ctrl-C ends the process at once, which the ledger survives. A second SIGTERM must not:
        # `timeout` and other wrappers send one to their child and another to its process group.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    daemon.run()
