"""What every runtime looks like to the rest of the product."""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

from engines.arrays import Array, Shape
from engines.model import Model, NetworkSpec


class Runner(Protocol):
    """One network, set for its largest tile. Fill `input`, then call `run`."""

    spec: NetworkSpec
    #: (channels, *tile), allocated once: FP16 on the GPU, FP32 on the host, where FP16 arithmetic is slow.
    input: Array

    def run(self) -> Array:
        """The probabilities (outputs, *tile), in a buffer that the next call overwrites."""


@runtime_checkable
class Shrinkable(Protocol):
    """A runner that can spare itself the part of a tile that is not needed."""

    def fit(self, extent_zyx: Shape) -> None:
        """Make `input` the least tile that the network takes and that holds this extent."""


@runtime_checkable
class Parallel(Protocol):
    """A runner that can work on several tiles at once."""

    @property
    def lanes(self) -> Sequence[Runner]:
        """Itself and its twins, each for one thread at a time."""


#: Makes the runner for one of a model's networks.
type Loader = Callable[[Model, str], Runner]
#: Runs an ONNX graph of static shapes once on FP16 inputs, and gives its one output. All are on the host.
type Evaluator = Callable[[bytes, Sequence[Array]], Array]


def input_shape(spec: NetworkSpec) -> tuple[int, ...]:
    return (spec.channels, *spec.tile_zyx)


def output_shape(spec: NetworkSpec) -> tuple[int, ...]:
    return (len(spec.outputs), *((spec.patches, 1, 1) if spec.layout == "patches" else spec.tile_zyx))
