"""The messages are built with hl7apy, and read here with python-hl7."""

from dataclasses import replace

import hl7
import pytest
from hl7apy.parser import parse_message
from hypothesis import example, given, settings
from hypothesis import strategies as st

from appliance.delivery.destination import Payload
from appliance.delivery.hl7 import Hl7
from appliance.delivery.oru import control_id, make_oru
from appliance.domain.history import Purpose
from appliance.domain.identity import Patient
from appliance.domain.result import Heart, Replaced, Verdict
from tests.appliance.delivery.servers import tcp_server
from tests.appliance.service.kit import FINDING, make_result

PATIENT = Patient(name="Doe^Jane^Q^Dr^Jr", id="P-1", issuer="HOSP", birth_date="19700102", sex="F")
CLOTS = make_result(verdict=Verdict.SUSPECTED, findings=(FINDING,), heart=Heart(rv_mm=52, rv_lv_ratio=1.41))
PAYLOAD = Payload(CLOTS, 1, PATIENT, scanned_at="2027-01-05 23:40", delivery_id=7)


def ris(port=1, **settings):
    return Hl7(name="ris", host="127.0.0.1", port=port, **settings)


def parsed(payload):
    frame = make_oru(payload, ris(receiving_application="RIS"))
    assert (frame[:1], frame[-2:], frame.count(b"\x1c")) == (b"\x0b", b"\x1c\r", 1)
    return hl7.parse(frame[1:-2].decode())


def observations(message):
    """The value, the unit, the flag and the status of each, by its code."""
    return {str(obx[3][0][0]): tuple(str(obx[n]) for n in (5, 6, 8, 11)) for obx in message.segments("OBX")}


def answering(answer, heard):
    def behave(connection):
        frame = b""
        while not frame.endswith(b"\x1c\r"):
            if not (chunk := connection.recv(1 << 16)):
                return
            frame += chunk
        heard.append(hl7.parse(frame[1:-2].decode()))
        for byte in answer(heard[-1]):
            connection.sendall(bytes([byte]))

    return behave


def ack(code):
    return lambda message: f"\x0b{message.create_ack(code)}\x1c\r".encode()


def test_suspected_is_flagged_under_its_accession_number_with_its_measurements():
    message = parsed(PAYLOAD)
    msh, pid, obr = (message.segment(name) for name in ("MSH", "PID", "OBR"))
    assert [str(msh[n]) for n in (5, 9, 12)] == ["RIS", "ORU^R01^ORU_R01", "2.5.1"]
    assert [str(pid[n]) for n in (3, 5, 7, 8)] == ["P-1^^^HOSP", "Doe^Jane^Q^Jr^Dr", "19700102", "F"]
    assert [str(obr[n]) for n in (3, 7, 18, 25)] == ["A1", "202701052340", "A1", "P"]
    seen = observations(message)
    assert (seen["VERDICT"][0].split("^")[0], seen["SUMMARY"]) == ("SUSPECTED", (CLOTS.summary, "", "A", "P"))
    assert (seen["VOLUME"][:2], seen["RV_LV"][0], "LV" in seen) == (("5.4", "mL^mL^UCUM"), "1.41", False)
    assert parse_message(str(message)).validate()


def test_correction_and_withdrawal_are_marked_and_not_detected_is_not_called_normal():
    cleared = replace(PAYLOAD, result=make_result(replaces=Replaced.naming(CLOTS)))
    for payload, order, each in ((cleared, "C", "C"), (replace(cleared, purpose=Purpose.NOTICE), "X", "W")):
        message = parsed(payload)
        assert str(message.segment("OBR")[25]) == order
        assert {seen[2:] for seen in observations(message).values()} == {("", each)}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"|&~^\\#\r\x0b\x1cé山 a", "\\T\\", "\\E\\", "\\H\\", "E\\"]), max_size=6))
@example(["|", "&", "\r", "OBX|9"])
def test_text_from_a_scan_stays_text(parts):
    text = f"a{''.join(parts)}z"
    family, spelt = text.replace("^", ""), text.translate(dict.fromkeys(range(32), " "))
    patient = Patient(name=f"{family}^Jane", id=text)
    message = parsed(replace(PAYLOAD, patient=patient, result=make_result(accession=text)))
    assert [message[key] for key in ("PID.F3.R1.C1", "OBR.F3", "OBR.F18")] == [spelt] * 3
    assert (message["PID.F5.R1.C1"], message["PID.F5.R1.C2"]) == (spelt.replace("^", ""), "Jane")


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (ack("AA"), None),
        (ack("CA"), None),
        *((ack(code), f"answered {code}") for code in ("AE", "AR", "CE", "CR")),
        (lambda _: b"\x0bMSH|^~\\&\rMSA|AA|another\r\x1c\r", "another message"),
        (lambda _: b"HTTP/1.1 400 AA\r\n\r\n", "no HL7 acknowledgement"),
        (lambda _: b"", "no HL7 acknowledgement"),
    ],
)
def test_only_aa_or_ca_for_this_message_counts_as_delivered(answer, said):
    with tcp_server(answering(answer, heard := [])) as (port, _):
        error = ris(port).send(PAYLOAD).error
    assert (said in error if said else error is None, len(heard)) == (True, 1)


def test_tls_is_checked_and_a_retry_keeps_its_control_id(trusted):
    server, tls = trusted
    with tcp_server(answering(ack("AE"), heard := []), server) as (port, _):
        assert "not trusted" in ris(port, tls=type(tls)()).probe()
        assert ris(port, tls=tls).probe() is None
        ris(port, tls=tls).send(PAYLOAD, ris(port, tls=tls).send(PAYLOAD))
    assert [message["MSH.F10"] for message in heard] == [control_id(PAYLOAD)] * 2
    assert control_id(replace(PAYLOAD, delivery_id=8)) != control_id(PAYLOAD)
