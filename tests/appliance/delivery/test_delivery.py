"""Each kind of destination, over TLS."""

import ssl

import pytest
from msgspec.structs import replace
from pynetdicom import AE, evt
from pynetdicom.sop_class import SecondaryCaptureImageStorage

from appliance.analysis.evidence import Analysis
from appliance.delivery.destination import DeliveryError, Payload
from appliance.delivery.pacs import Pacs
from appliance.delivery.webhook import Webhook
from appliance.imaging.series import find_series
from appliance.network import Tls
from appliance.reports.outputs import write_outputs
from tests.appliance.peers import pager, self_signed
from tests.appliance.service.kit import analyse, write_tiny


@pytest.fixture
def payload(tmp_path):
    (series,) = find_series(write_tiny(tmp_path / "scan"))
    result = analyse(series)
    return Payload(
        replace(result, files=write_outputs(series, Analysis(result), tmp_path / "out")), 1, "", ""
    )


@pytest.fixture
def trusted(tmp_path):
    key, certificate = self_signed(tmp_path)
    return Tls(certificate=certificate, key=key).context(server=True), Tls(ca=certificate)


def test_webhook_speaks_only_to_a_server_that_it_trusts(payload, trusted):
    server, tls = trusted
    with pager(tls=server) as (url, heard):
        with pytest.raises(ssl.SSLCertVerificationError):
            Webhook(name="pager", url=url).send(payload)
        Webhook(name="pager", url=url, tls=tls).send(payload)
    assert len(heard) == 1


def test_trusted_pacs_that_knows_no_sr_gets_the_key_images_and_that_is_noted(payload, trusted, monkeypatch):
    monkeypatch.setattr("pynetdicom._config.UNRESTRICTED_STORAGE_SERVICE", False)
    (context, tls), archive, stored = trusted, AE("PACS"), []
    archive.add_supported_context(SecondaryCaptureImageStorage)
    handlers = [(evt.EVT_C_STORE, lambda event: stored.append(event.dataset.Modality) or 0)]
    server = archive.start_server(("127.0.0.1", 0), False, context, handlers)
    pacs = Pacs(name="pacs", host="127.0.0.1", port=server.server_address[1], ae_title="PACS", tls=tls)
    try:
        with pytest.raises(DeliveryError, match="cannot be reached"):
            replace(pacs, tls=Tls()).send(payload)
        assert pacs.send(payload) == "without the SR, which the PACS does not take"
    finally:
        archive.shutdown()
    assert stored == ["OT"]
