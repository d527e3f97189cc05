import pytest

from tests.appliance.service.policy.ward import open_ward


@pytest.fixture
def ward():
    with open_ward() as ward:
        yield ward
