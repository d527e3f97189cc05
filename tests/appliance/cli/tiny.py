"""`clotwatch` with the tiny analyser in the pipeline's place: `python -m tests.appliance.cli.tiny`."""

import os
import signal
import sys
import warnings
from contextlib import nullcontext
from types import SimpleNamespace

from appliance.cli.main import main
from tests.appliance.service import kit


def analyse(series, on_progress=None):
    warnings.warn(f"a library dislikes {series.series_uid}", stacklevel=1)
    if series.accession == "CTRL-C":
        signal.default_int_handler(signal.SIGINT, None)
    if on_progress:
        on_progress("anatomy", 1, 2)
    return kit.analyse(series)


# The daemon's worker runs this module again, under another name.
analyser = kit.TinyAnalyser(analyse, warnings=tuple(os.environ.get("TINY_WARNINGS", "").splitlines()))
sys.modules["appliance.pipeline"] = SimpleNamespace(open_analyser=analyser.open, Analyser=kit.TinyAnalyser)
sys.modules["appliance.cli.head_start"] = SimpleNamespace(head_start=lambda *_: nullcontext())

if __name__ == "__main__":
    main()
