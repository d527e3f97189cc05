"""The webhook's and DICOMweb's connections."""

import json
import subprocess

import pytest

from appliance.delivery.dicomweb import DicomWeb
from appliance.delivery.webhook import Webhook
from appliance.network import Tls
from tests.appliance.delivery.servers import drip, tcp_server
from tests.appliance.peers import Orthanc, pager, program, self_signed
from tests.appliance.service.kit import free_port


def answering(*responses):
    """Reads each request whole, and gives the next of `responses`: a status, a content type and a body."""
    turns = iter(responses)

    def behave(connection):
        with connection.makefile("rb") as request:
            head = list(iter(request.readline, b"\r\n"))
            request.read(next(int(line[15:]) for line in head if line.startswith(b"Content-Length")))
        status, kind, body = next(turns)
        connection.sendall(f"HTTP/1.0 {status} -\r\nContent-Type: {kind}\r\n\r\n{body}".encode())

    return behave


def failed(status, reason):
    body = {"00081198": {"vr": "SQ", "Value": [{"00081197": {"vr": "US", "Value": [reason]}}]}}
    return status, "application/dicom+json", json.dumps(body)


STORED = 200, "application/dicom+json", "{}"


def test_webhook_speaks_only_to_a_server_that_it_trusts_and_its_probe_pages_nobody(payload, trusted):
    server, tls = trusted
    with pager(tls=server) as (url, heard):
        wary, trusting = Webhook(name="pager", url=url), Webhook(name="pager", url=url, tls=tls)
        assert "certificate is not trusted" in wary.send(payload).error == wary.probe()
        assert (trusting.probe(), trusting.send(payload).error) == (None, None)
    assert len(heard) == 1


def test_authority_made_by_plain_openssl_is_trusted(tmp_path):
    ca_key, ca = self_signed(tmp_path)
    key, certificate = tmp_path / "pager.key", tmp_path / "pager.pem"
    request = "req -newkey ed25519 -nodes -subj /CN=pager -addext subjectAltName=IP:127.0.0.1"
    files = "-CA", ca, "-CAkey", ca_key, "-keyout", key, "-out", certificate
    subprocess.run([program("openssl"), *request.split(), *files], check=True, capture_output=True)
    with pager(tls=Tls(certificate=certificate, key=key).context(server=True)) as (url, _):
        assert Webhook(name="pager", url=url, tls=Tls(ca=ca)).probe() is None


def test_webhook_uses_no_proxy(payload, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    with pager() as (url, _):
        assert Webhook(name="pager", url=url).send(payload).error is None


def test_page_is_delivered_once_the_status_says_so_however_slow_the_body(payload):
    with tcp_server(drip(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n")) as (port, _):
        assert Webhook(name="pager", url=f"http://127.0.0.1:{port}").send(payload).error is None


def test_orthanc_stores_each_object_and_tells_a_wrong_url_from_a_right_one(payload, tmp_path):
    orthanc = Orthanc(tmp_path, dicomweb=True)
    with orthanc.running():
        right, wrong = (
            DicomWeb(name="web", url=f"{orthanc.url}/{path}") for path in ("dicom-web/", "wado-rs")
        )
        assert (right.probe(), "answered 404" in wrong.probe(), orthanc.get("instances")) == (None, True, [])
        assert [right.send(payload).error for _ in range(2)] == [None, None]
        series = orthanc.get("series?expand")
    assert {each["MainDicomTags"]["Modality"]: len(each["Instances"]) for each in series} == {
        "OT": 1,
        "SR": 1,
    }


@pytest.mark.parametrize(
    ("responses", "stored", "said"),
    [
        ([STORED, failed(409, 0x0122)], {"key image 1"}, "without the SR"),
        ([failed(202, 0xA700), STORED], {"SR"}, "refused the key image 1 with status A700"),
        ([STORED, (503, "text/plain", "")], {"key image 1"}, "answered 503"),
        ([(415, "text/plain", "no")] * 2, set(), "answered 415"),
        ([(200, "text/html", "Log in")], set(), "a web page"),
    ],
)
def test_stow_over_tls_knows_what_was_stored(payload, trusted, responses, stored, said):
    server, tls = trusted
    with tcp_server(answering(*responses), server) as (port, _):
        receipt = DicomWeb(name="web", url=f"https://127.0.0.1:{port}", tls=tls).send(payload)
    assert (receipt.stored, said in (receipt.error or receipt.note)) == (stored, True)
