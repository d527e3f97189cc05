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
    #: Whether a GPU is worth the minute that compiling the network takes.
    compiled: bool = False
    #: If it is set, training lasts this long, whatever number of steps that makes.
    seconds: float | None = None
    #: The share of a run's time limit that this network gets.
    time_share: float = 1.0

    def batch_at(self, progress: float) -> tuple[int, int]:
        """`progress` runs from 0 to 1."""
        return self.batches[min(int(progress * len(self.batches)), len(self.batches) - 1)]

    def learning_rate_at(self, progress: float) -> float:
        return self.learning_rate * min(progress / WARM_UP_SHARE, (1 + cos(pi * progress)) / 2)


#: By the kind of device, then by task.
SCHEDULES = {
    "cuda": {
        "anatomy": Schedule(4000, ((4, 88),), steps_per_scene=2, muon=True, time_share=0.55),
        "scout": Schedule(15000, ((16, 64),), steps_per_scene=5, muon=True, time_share=0.65),
        "detector": Schedule(15000, ((16, 64),), steps_per_scene=5, muon=True, compiled=True),
        "specialist": Schedule(15000, ((256, 24),), steps_per_scene=1, muon=True, time_share=0.65),
        "slices": Schedule(2900, ((256, 64), (112, 96)), steps_per_scene=3, learning_rate=7e-3, muon=True),
    },
    "cpu": {
        "anatomy": Schedule(2000, ((2, 64),), steps_per_scene=20, time_share=0.55),
        "scout": Schedule(10000, ((4, 48),), steps_per_scene=20, muon=True, time_share=0.65),
        "detector": Schedule(10000, ((4, 48),), steps_per_scene=20, muon=True),
        "specialist": Schedule(6000, ((64, 24),), steps_per_scene=2, muon=True, time_share=0.65),
        "slices": Schedule(8000, ((32, 48), (16, 64), (8, 128)), 8, learning_rate=5e-3, muon=True),
    },
}
