import pytest
from msgspec.structs import replace

from appliance.analysis.evidence import Analysis
from appliance.imaging.series import find_series
from appliance.network import Tls
from appliance.reports.outputs import write_outputs
from tests.appliance.delivery.servers import payload_of
from tests.appliance.peers import self_signed
from tests.appliance.service.kit import analyse, write_tiny


@pytest.fixture(scope="session")
def payload(tmp_path_factory):
    """A result with a key image and an SR."""
    folder = tmp_path_factory.mktemp("payload")
    (series,) = find_series(write_tiny(folder / "scan"))
    result = analyse(series)
    return payload_of(replace(result, files=write_outputs(series, Analysis(result), folder / "out")))


@pytest.fixture(scope="session")
def trusted(tmp_path_factory):
    """A server's TLS context, and the settings of a client that trusts it."""
    key, certificate = self_signed(tmp_path_factory.mktemp("tls"))
    return Tls(certificate=certificate, key=key).context(server=True), Tls(ca=certificate)
