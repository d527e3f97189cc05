"""The size of a training step."""

import pytest
import torch

from export.network import UNet
from export.training.optimiser import Optimiser


def shares_moved(network, *, muon):
    """How far one step moves two inner layers, each as a share of its weights' size."""
    kernels = [network.down[0][0].conv.weight, network.down[0][1].conv.weight]
    before = [kernel.detach().clone() for kernel in kernels]
    Optimiser(network, muon=muon).descend(network(torch.rand(1, 2, 8, 8, 8)).square().sum(), 0.01)
    return [float((new.detach() - old).norm() / old.norm()) for new, old in zip(kernels, before, strict=True)]


@pytest.mark.parametrize("muon", [False, True])
def test_fine_tuning_moves_a_layer_of_small_weights_no_more_than_its_neighbour(muon):
    torch.manual_seed(0)
    network = UNet(2, 1, (8, 16)).fold()
    network.down[0][1].conv.weight.data /= 100
    usual, small = shares_moved(network, muon=muon)
    assert 0.001 < usual < 0.02
    assert small == pytest.approx(usual, rel=0.5)
