"""What every runtime looks like to the rest of the product."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from engines.arrays import Array
from engines.model import Model, NetworkSpec


class Runner(Protocol):
    """One network, fixed to one tile shape. Fill `input`, then call `run`."""

    spec: NetworkSpec
    #: (windows, *tile), allocated once: FP16 on the GPU, FP32 on the host, where FP16 arithmetic is slow.
    input: Array

    def run(self) -> Array:
        """The probabilities (outputs, *tile), in a buffer that the next call overwrites."""


#: Makes the runner for one of a model's networks.
Loader: TypeAlias = Callable[[Model, str], Runner]


def input_shape(spec: NetworkSpec) -> tuple[int, ...]:
    return (len(spec.windows_hu), *spec.tile_zyx)


def output_shape(spec: NetworkSpec) -> tuple[int, ...]:
    return (len(spec.outputs), *spec.tile_zyx)
