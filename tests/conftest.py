import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans and masks, which is no part of the project."""
    if "CLOTWATCH_DATA" not in os.environ:
        pytest.skip("needs real scans: set CLOTWATCH_DATA")
    return Path(os.environ["CLOTWATCH_DATA"])
