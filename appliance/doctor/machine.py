"""Whether the machine is large enough."""

import os
import platform

from appliance.doctor.check import Check

#: A scan of the usual size takes up to 1.5 GB, and the system needs the rest.
MIN_MEMORY_GB = 2


def check_machine() -> Check:
    memory_gb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    detail = (
        f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}, "
        f"{len(os.sched_getaffinity(0))} cores, {memory_gb:.1f} GB (needs {MIN_MEMORY_GB})"
    )
    return Check("machine", memory_gb >= MIN_MEMORY_GB, detail)
