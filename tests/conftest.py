import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from appliance.demo.phantom import make_phantom
from engines.discovery import gpu_is_present

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans and masks, which is no part of the project."""
    if "CLOTWATCH_DATA" not in os.environ:
        pytest.skip("needs real scans: set CLOTWATCH_DATA")
    return Path(os.environ["CLOTWATCH_DATA"])


@pytest.fixture
def card(tmp_path):
    """A stand-in for a GPU, on which the `tensorrt-rtx` back end opens."""
    from tests.fake_gpu.card import plugged_in

    with plugged_in(tmp_path / "cache") as plugged:
        yield plugged


def pytest_collection_modifyitems(items):
    absent = [package for package in ("cupy", "pycuda") if not find_spec(package)]
    if gpu_is_present() and not absent:
        return
    reason = f"needs {' and '.join(absent)}" if gpu_is_present() else "needs an NVIDIA GPU"
    for item in items:
        if item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(scope="session")
def clear_phantom():
    return make_phantom(3)


@pytest.fixture(scope="session")
def clotted_phantom():
    return make_phantom(3, clots=True)
