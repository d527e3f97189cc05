"""Whether the destinations of results answer."""

from collections.abc import Iterator

from appliance.delivery.pacs import Pacs
from appliance.doctor.check import Check
from appliance.errors import ClotwatchError
from appliance.service.config import Config


def check_destinations(config: Config) -> Iterator[Check]:
    """Each PACS is called, and sent nothing. A webhook is not called, since that would page someone."""
    for destination in config.destinations:
        try:
            destination.check()
            if isinstance(destination, Pacs):
                destination.echo()
        except ClotwatchError as error:
            yield Check(destination.name, False, str(error))
        else:
            called = isinstance(destination, Pacs)
            yield Check(destination.name, True, "takes our key images" if called else "set up; not called")
