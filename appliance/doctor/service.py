"""Whether the service that uses this config's state folder is well."""

from collections.abc import Iterator

from appliance.doctor.check import Check
from appliance.errors import SettingError
from appliance.service.config import Config
from appliance.service.monitoring.faults import low_disk
from appliance.service.monitoring.health import Liveness, read_health


def check_service(config: Config, *, configured: bool) -> Iterator[Check]:
    """A stopped daemon is no failure, as the doctor is also called before it is installed."""
    if configured:
        yield _check_settings(config)
    try:
        health = read_health(config.state)
    except OSError as error:
        detail = f"not checked, as {config.state} cannot be read ({error.strerror})"
        yield Check("service", True, detail)
        return
    if health.liveness is not Liveness.STOPPED:
        yield from (Check(f"service: {fault.kind}", False, str(fault)) for fault in health.faults)
        if not health.faults:
            yield Check("service", True, f"{health.liveness}, with no fault")
    elif configured:
        nearest = next(folder for folder in (config.state, *config.state.parents) if folder.exists())
        low = low_disk(nearest, config.retention)
        yield Check("service: disk", not low, str(low or "has room; the daemon is not running"))


def _check_settings(config: Config) -> Check:
    try:
        config.check()
    except SettingError as error:
        return Check("settings", False, str(error))
    return Check("settings", True, "the daemon would accept them")
