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
    learning_rate: float = 3e-3
    #: Whether the inner convolutions learn by Muon instead of AdamW.
    muon: bool = False

    def batch_at(self, step: int) -> tuple[int, int]:
        return self.batches[(step - 1) * len(self.batches) // self.steps]

    def learning_rate_at(self, step: int) -> float:
        progress = step / (self.steps + 1)
        return self.learning_rate * min(progress / WARM_UP_SHARE, (1 + cos(pi * progress)) / 2)


#: By the kind of device, then by task. A GPU made the default model, and a CPU the paper's three.
SCHEDULES = {
    "cuda": {
        "anatomy": Schedule(steps=1500, batches=((4, 80),), steps_per_scene=4),
        "detector": Schedule(steps=8500, batches=((16, 64),), steps_per_scene=3),
        "specialist": Schedule(steps=16000, batches=((128, 24),), steps_per_scene=0.5, muon=True),
        "slices": Schedule(2900, ((256, 64), (112, 96)), steps_per_scene=3, learning_rate=7e-3, muon=True),
    },
    "cpu": {
        "anatomy": Schedule(steps=2000, batches=((2, 64),), steps_per_scene=20),
        "detector": Schedule(steps=10000, batches=((4, 48),), steps_per_scene=20),
        "specialist": Schedule(steps=6000, batches=((64, 24),), steps_per_scene=1, muon=True),
        "slices": Schedule(8000, ((32, 48), (16, 64), (8, 128)), 8, learning_rate=5e-3, muon=True),
    },
}
