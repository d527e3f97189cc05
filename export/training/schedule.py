"""How long and in what portions each network is trained."""

from dataclasses import dataclass
from math import cos, pi

WARM_UP_SHARE = 0.03


@dataclass(frozen=True)
class Schedule:
    steps: int
    #: Patches in a batch and their side in voxels, for equal shares of the steps in turn. Many small patches
    #: teach fastest; large ones at the end wean the network off the padding that it will not meet in use.
    batches: tuple[tuple[int, int], ...]
    steps_per_scene: float
    learning_rate: float = 5e-3

    def batch_at(self, step: int) -> tuple[int, int]:
        return self.batches[(step - 1) * len(self.batches) // self.steps]

    def learning_rate_at(self, step: int) -> float:
        progress = step / (self.steps + 1)
        return self.learning_rate * min(progress / WARM_UP_SHARE, (1 + cos(pi * progress)) / 2)


#: By the kind of device, then by network. The CPU's made the shipped model.
SCHEDULES = {
    "cpu": {
        "anatomy": Schedule(steps=2500, batches=((2, 64),), steps_per_scene=5),
        "detector": Schedule(steps=13000, batches=((16, 32), (8, 40), (4, 56)), steps_per_scene=2),
    },
    "cuda": {
        "anatomy": Schedule(steps=4000, batches=((4, 80),), steps_per_scene=4),
        "detector": Schedule(steps=20000, batches=((16, 64),), steps_per_scene=1),
    },
}
