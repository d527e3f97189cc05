"""Delivery to a RIS or an interface engine: HL7 v2 over MLLP, one connection for each message."""

import socket
from collections.abc import Sequence
from typing import ClassVar, Literal

from appliance.delivery.destination import MESSAGE, Destination, Payload
from appliance.delivery.exchange import DeliveryError, Exchange
from appliance.delivery.receipt import Answer
from appliance.settings import Host, Port

_END_OF_FRAME = b"\x1c"
_MAX_ANSWER_BYTES = 1 << 16
#: The codes of MSA-1 (HL7 table 0008).
_ACCEPTED, _REFUSED = ("AA", "CA"), ("AE", "AR", "CE", "CR")
_NO_ACKNOWLEDGEMENT = "its answer is no HL7 acknowledgement; check `port` and `tls`, and see its log"


class Hl7(Destination, frozen=True, kw_only=True):
    needs_files: ClassVar[bool] = False
    filed_by: ClassVar[Literal["accession"]] = "accession"
    host: Host
    port: Port
    # MSH-4 to MSH-6, by which an interface engine may route.
    sending_facility: str = ""
    receiving_application: str = ""
    receiving_facility: str = ""

    def _send(self, payload: Payload, names: Sequence[str], exchange: Exchange) -> None:
        from appliance.delivery.oru import control_id, make_oru  # hl7apy is slow to import.

        message = make_oru(payload, self)
        with exchange.connect(self.host, self.port, self.tls) as connection:
            exchange.record(MESSAGE, Answer.NONE)
            connection.sendall(message)
            code, answered_id = _acknowledgement(_read_frame(connection))
        if answered_id not in ("", control_id(payload)):
            raise DeliveryError("it acknowledged another message; see its log")
        # The text of a refusal is not kept, as it may quote the patient.
        answer = Answer.STORED if code in _ACCEPTED else Answer.REFUSED
        exchange.record(MESSAGE, answer, f"it answered {code}; its log says why")

    def _probe(self, exchange: Exchange) -> None:
        """Only connects, since HL7 has no message that every receiver ignores."""
        exchange.connect(self.host, self.port, self.tls).close()


def _read_frame(connection: socket.socket) -> bytes:
    frame = b""
    while _END_OF_FRAME not in frame:
        if not (chunk := connection.recv(4096)) or len(frame) > _MAX_ANSWER_BYTES:
            raise DeliveryError(_NO_ACKNOWLEDGEMENT)
        frame += chunk
    return frame.partition(_END_OF_FRAME)[0]


def _acknowledgement(frame: bytes) -> tuple[str, str]:
    """MSA-1 and MSA-2. The rest is not parsed, so a receiver's own version and segments do not matter."""
    for segment in frame.decode("latin-1").splitlines():
        if segment.startswith("MSA") and len(segment) > 3:
            _, code, answered_id, *_ = (*segment.split(segment[3]), "")
            if code in _ACCEPTED + _REFUSED:
                return code, answered_id.strip()
    raise DeliveryError(_NO_ACKNOWLEDGEMENT)
