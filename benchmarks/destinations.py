"""Times the writing of a result's files, and their way to each kind of destination on this machine.

python benchmarks/destinations.py DICOM_FOLDER...

Each folder holds one series. It needs Orthanc and its DICOMweb plug-in.
"""

import argparse
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import median_seconds
from msgspec.structs import replace

from appliance.delivery.destination import Payload
from appliance.delivery.dicomweb import DicomWeb
from appliance.delivery.hl7 import Hl7
from appliance.delivery.pacs import Pacs
from appliance.delivery.webhook import Webhook
from appliance.domain.identity import Patient
from appliance.imaging.series import find_series
from appliance.pipeline import open_analyser
from appliance.reports.outputs import write_outputs
from tests.appliance.delivery.servers import tcp_server
from tests.appliance.delivery.test_hl7 import ack, answering
from tests.appliance.peers import Orthanc, pager

REPEATS = 3


def open_destinations(stack, folder):
    orthanc = Orthanc(folder, dicomweb=True)
    stack.enter_context(orthanc.running())
    url, _ = stack.enter_context(pager())
    port, _ = stack.enter_context(tcp_server(answering(ack("AA"), [])))
    return (
        Webhook(name="webhook", url=url),
        Hl7(name="HL7", host="127.0.0.1", port=port),
        Pacs(name="C-STORE", host="127.0.0.1", port=orthanc.port, ae_title="ORTHANC"),
        DicomWeb(name="STOW-RS", url=f"{orthanc.url}/dicom-web"),
    )


def send(destination, payload):
    if error := destination.send(payload).error:
        raise SystemExit(f"{destination.name}: {error}")


def time_series(series, analyser, destinations, folder):
    analysis = analyser.analyse(series)
    write = partial(write_outputs, series, analysis, folder)
    payload = Payload(replace(analysis.result, files=write()), 1, Patient(name="Bench^Mark", id="1"))
    steps = {"pictures and reports": write} | {
        each.name: partial(send, each, payload) for each in destinations
    }
    print(f"{analysis.result.slices} slices, {len(analysis.emboli)} findings")
    for name, seconds in median_seconds(steps, REPEATS).items():
        print(f"  {name:<22}{seconds:6.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    found = find_series(parser.parse_args().folders)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        analyser, destinations = stack.enter_context(open_analyser()), open_destinations(stack, folder)
        for series in found:
            time_series(series, analyser, destinations, folder / "results")


if __name__ == "__main__":
    main()
