"""Whether the destinations of results answer."""

from collections.abc import Iterator

from appliance.doctor.check import Check
from appliance.service.config import Config


def check_destinations(config: Config) -> Iterator[Check]:
    """Calls each destination, and sends it nothing."""
    for destination in config.destinations:
        fault = destination.probe()
        yield Check(destination.name, not fault, fault or "answers; nothing was sent")
