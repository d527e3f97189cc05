"""The `[receiver]` section of the config: where to listen, and who may send."""

from ipaddress import IPv6Address, ip_address, ip_network
from typing import Annotated

from msgspec import Meta

from appliance.network import Tls
from appliance.settings import OUR_AE_TITLE, AeTitle, Host, Port, Section


class Listener(Section, frozen=True, kw_only=True):
    #: Who may send: each AE title with its address or network.
    callers: Annotated[
        dict[AeTitle, str], Meta(min_length=1, description='a table such as { CT1 = "192.0.2.10" }')
    ]
    host: Host = "0.0.0.0"
    port: Port = 11112
    ae_title: AeTitle = OUR_AE_TITLE
    tls: Tls | None = None

    def __post_init__(self) -> None:
        for title, network in self.callers.items():
            try:
                ip_network(network)
            except ValueError:
                raise ValueError(
                    f"`callers.{title}` is {network!r}, and must be an IP address or a network such as "
                    "192.0.2.0/24"
                ) from None

    def titles_at(self, address: str) -> set[str]:
        """The AE titles that may call from an address."""
        caller = ip_address(address)
        if isinstance(caller, IPv6Address):
            caller = caller.ipv4_mapped or caller
        return {title for title, network in self.callers.items() if caller in ip_network(network)}
