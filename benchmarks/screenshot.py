"""Takes the README's picture of the demo's dashboard. It shows latencies, so use an idle machine.

python benchmarks/screenshot.py docs/dashboard.svg
"""

import sys
from pathlib import Path

from appliance.dashboard.app import Dashboard
from appliance.demo.run import STUDIES, streaming
from appliance.ledger.entries import read_entries


def main(picture):
    async def pilot(driver):
        while sum(entry.state.finished for entry in read_entries(state)) < len(STUDIES):
            await driver.pause(0.5)
        await driver.pause(1)
        picture.write_text(driver.app.export_screenshot(title="clotwatch demo"))
        driver.app.exit()

    with streaming("default", "auto") as state:
        Dashboard(state).run(headless=True, size=(104, 20), auto_pilot=pilot)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
