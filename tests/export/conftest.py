import pytest

from export.prepare import pack_phantom


@pytest.fixture(scope="session")
def packed():
    return pack_phantom(3)
