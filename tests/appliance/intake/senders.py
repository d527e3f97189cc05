"""A receiver on loopback, and senders for it."""

from contextlib import contextmanager

from pydicom import uid
from pynetdicom import AE

from appliance.domain.states import Transfer
from appliance.intake.inbox import Inbox
from appliance.intake.listener import Listener
from appliance.intake.receiver import Receiver
from appliance.intake.server import listening
from tests.appliance.service.kit import eventually, free_port

CALLERS = {"CT1": "127.0.0.0/8", "ELSEWHERE": "192.0.2.1"}


@contextmanager
def receiving(tmp_path, min_free_bytes=0, **settings):
    (tmp_path / "received").mkdir(exist_ok=True)
    receiver = Receiver(tmp_path / "received", tmp_path, min_free_bytes, lambda: None)
    listener = Listener(**{"callers": CALLERS, "host": "127.0.0.1", "port": free_port()} | settings)
    with listening(listener, receiver):
        yield receiver, listener.port


def arrivals(tmp_path):
    return list(Inbox(tmp_path / "received").rescan().values())


def settled(receiver, arrival):
    """What is known of its transfer, once no association of it is open."""
    eventually(lambda: receiver.transfer(arrival) is not Transfer.OPEN)
    return receiver.transfer(arrival)


def associate(port, syntaxes=(uid.ExplicitVRLittleEndian,), sop_class=uid.CTImageStorage):
    scanner = AE("CT1")
    scanner.add_requested_context(sop_class, list(syntaxes))
    return scanner.associate("127.0.0.1", port, ae_title="CLOTWATCH")
