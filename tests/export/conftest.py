import pytest
import torch

from export.prepare import pack_phantom

# The test processes already take a core each, and threads that wait for one another would only spin.
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def packed():
    return pack_phantom(3)
