"""`clotwatch serve`."""

import signal

from appliance.service.config import Config
from appliance.service.daemon import Daemon, station_for
from appliance.service.logs import start_logging

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def serve(config: Config) -> None:
    start_logging()
    daemon = Daemon(config, station_for(config))

    def stop(*_: object) -> None:
        daemon.stop()
        # A second signal ends the process at once, which the ledger survives.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    daemon.run()
