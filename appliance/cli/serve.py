"""`clotwatch serve`."""

import signal

from appliance.pipeline import open_analyser
from appliance.service.config import Config
from appliance.service.daemon import Daemon
from appliance.service.logs import start_logging

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def serve(config: Config) -> None:
    start_logging()
    daemon = Daemon(config, lambda: open_analyser(config.model, config.backend))

    def stop(*_: object) -> None:
        daemon.stop()
        # A second signal ends the process at once, which the ledger survives.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    daemon.run()
