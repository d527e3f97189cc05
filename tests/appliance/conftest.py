from copy import copy

import pytest

from appliance.analysis.emboli.candidates import Detection
from appliance.pipeline import open_analyser
from tests.appliance.service.bench import open_bench


@pytest.fixture(scope="session")
def analyser():
    with open_analyser(backend="cpu") as opened:
        yield opened


@pytest.fixture(scope="session")
def gate(analyser):
    """The analyser with a detector that finds nothing, so that the quality gate alone decides."""
    blind = copy(analyser)
    blind._detector = lambda search: Detection()
    return blind


@pytest.fixture
def bench():
    with open_bench() as bench:
        yield bench
