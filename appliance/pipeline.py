"""The one way from a series to its result, which `scan`, `serve`, `demo` and `evaluate` all take."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from appliance.analysis.anatomy.segmentation import find_anatomy
from appliance.analysis.arteries.tree import ArteryTree
from appliance.analysis.emboli.candidates import Detection, Detector, Embolus, Search, turn_finding
from appliance.analysis.emboli.detector import search_along_arteries, search_with_detector_alone
from appliance.analysis.emboli.grading import Grading, grade
from appliance.analysis.evidence import Analysis, Evidence, Lumen
from appliance.analysis.heart.measurement import measure_heart
from appliance.analysis.papers.em.search import search_by_em
from appliance.analysis.papers.guided_slices import search_slices_along_arteries
from appliance.analysis.papers.slices import search_slices
from appliance.analysis.quality import gate
from appliance.analysis.quality.gate import Severity
from appliance.analysis.quality.inspection import Inspection, inspect_scan
from appliance.analysis.stages import Progress, Stages
from appliance.domain.about import About
from appliance.domain.result import Extent, Finding, Heart, Quality, Verdict, result_for
from appliance.errors import NotCandidateError, UnreadableSeriesError
from appliance.imaging.grid import Floats, Grid
from appliance.imaging.pixels import Decoder
from appliance.imaging.reader import read_volume
from appliance.imaging.series import Series
from appliance.imaging.volume import Volume
from engines.arrays import Array
from engines.backend import Backend, open_backend
from engines.model import Model, load_model


@dataclass(frozen=True, eq=False)
class Assessment:
    """What was seen in one volume."""

    verdict: Verdict
    reason: str | None
    limitations: tuple[str, ...] = ()
    quality: Quality = field(default_factory=Quality)
    #: Those that pass the operating point, the most severe first.
    emboli: tuple[Embolus, ...] = ()
    extent: Extent | None = None
    heart: Heart | None = None
    #: Those too, and the best that fall short of it, by their scores.
    candidates: tuple[Finding, ...] = ()
    #: The box around the lungs, if the volume shows any.
    chest: Grid | None = None
    tree: ArteryTree | None = None
    #: Why the CPU had to take over.
    gpu_fault: str | None = None

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(embolus.finding for embolus in self.emboli)

    def clot_mask(self, grid: Grid) -> NDArray[np.bool_]:
        """The findings' voxels on another grid."""
        mask = np.zeros(grid.shape_zyx, bool)
        for embolus in self.emboli:
            region, inside = embolus.on(grid)
            mask[region] |= inside
        return mask

    def turned(self, turn: Floats) -> Assessment:
        """The findings in other coordinates. The heart and the tree rest on the sides, and are left out."""
        return replace(
            self,
            emboli=tuple(embolus.turned(turn) for embolus in self.emboli),
            candidates=tuple(turn_finding(candidate, turn) for candidate in self.candidates),
            chest=self.chest and Grid.upright(*self.chest.turned(turn).bounds_lps(), 1),
            heart=None,
            tree=None,
        )


class Analyser:
    """A model kept warm on a back end."""

    def __init__(self, model: Model, backend: Backend) -> None:
        self.model = model
        self._backend = backend
        # A scan asks for its runners as it goes, since after a GPU fault they are the CPU's.
        for network in ("anatomy", *model.networks):
            backend.load(model, network)
        _open_detector(model, backend)

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._backend.warnings

    @property
    def needs_new_process(self) -> bool:
        """Whether the GPU was lost during a scan. This process keeps to the CPU; a new one can retry."""
        return self._backend.needs_new_process

    @property
    def about(self) -> About:
        return About(self.model.manifest.name, self._backend.name, self.warnings)

    def analyse(
        self, series: Series, on_progress: Progress | None = None, decoder: Decoder | None = None
    ) -> Analysis:
        """Whatever is wrong with the series becomes its verdict."""
        stages, volume = Stages(on_progress), None
        try:
            with stages.run("read") as report:
                volume = read_volume(series, report, decoder)
        except NotCandidateError as error:
            seen = Assessment(Verdict.SKIPPED, str(error), quality=Quality(shows_chest=error.shows_chest))
        except UnreadableSeriesError as error:
            seen = Assessment(Verdict.NOT_ASSESSABLE, str(error), quality=Quality(incomplete=True))
        else:
            seen = self.examine(volume, stages)
        result = result_for(
            series,
            seen.verdict,
            reason=seen.reason,
            limitations=seen.limitations,
            score=max((candidate.score for candidate in seen.candidates), default=0),
            extent=seen.extent,
            heart=seen.heart,
            findings=seen.findings,
            candidates=tuple(candidate for candidate in seen.candidates if candidate not in seen.findings),
            quality=seen.quality,
            model=self.model.manifest.name,
            model_version=self.model.version,
            backend="cpu" if seen.gpu_fault else self._backend.name,
            warnings=tuple(dict.fromkeys(filter(None, (*self.warnings, seen.gpu_fault)))),
            timings_ms=stages.timings_ms,
        )
        if volume is None:
            return Analysis(result)
        arteries = Lumen.of(seen.tree, volume) if seen.tree and seen.emboli else None
        return Analysis(result, volume, Evidence(seen.emboli, seen.chest, arteries))

    def examine(self, volume: Volume, stages: Stages | None = None) -> Assessment:
        """If the GPU fails, the CPU finishes this scan."""
        seen, fault = self._backend.run(partial(self._examine, volume, stages or Stages()))
        return replace(seen, gpu_fault=fault)

    def _detector(self, search: Search) -> Detection:
        return _open_detector(self.model, self._backend)(search)

    def _examine(self, volume: Volume, stages: Stages) -> Assessment:
        with stages.run("anatomy"):
            hu = self._backend.upload(volume.hu)
            segment = partial(find_anatomy, self._backend.load(self.model, "anatomy"), hu)
            anatomy = segment(volume.grid)
        with stages.run("quality"):
            inspection = inspect_scan(volume, anatomy, segment)
        seen = self._search(inspection, hu, stages)
        # Findings are reported in the header's coordinates, where a viewer will look for them.
        return seen if inspection.turn is None else seen.turned(inspection.turn.T)

    def _search(self, inspection: Inspection, hu: Array, stages: Stages) -> Assessment:
        volume, anatomy = inspection.volume, inspection.anatomy
        flaws, contrast, sides_known = inspection.flaws, inspection.contrast, inspection.turn is None
        detection, graded, heart = Detection(), Grading(), None
        if contrast and gate.worst(flaws) < Severity.BARS_SUSPECTED:
            search = Search(volume, hu, anatomy, contrast.lumen_hu, stages, sides_known)
            detection = self._detector(search)
            with stages.run("grade"):
                graded = grade(detection, search, self.model.manifest.operating_point)
            with stages.run("heart"):
                heart = measure_heart(volume, anatomy)
        verdict, reason = gate.judge(flaws, found=bool(graded.emboli))
        return Assessment(
            verdict,
            reason,
            limitations=(*gate.limitations(flaws, verdict), *volume.notes),
            quality=Quality(
                artery_hu=contrast.lumen_hu if contrast and contrast.in_trunk else None,
                incomplete=any(flaw.incomplete for flaw in flaws),
                sides_known=sides_known,
            ),
            emboli=graded.emboli,
            extent=graded.extent,
            heart=heart,
            chest=anatomy.territory_grid(1) if anatomy.lung_ml else None,
            tree=detection.tree,
            candidates=graded.candidates,
        )


def _open_detector(model: Model, backend: Backend) -> Detector:
    if model.manifest.method == "em":
        return partial(search_by_em, backend.load(model, "arteries"))
    runner = backend.load(model, "detector")
    if "specialist" in model.networks:
        scout, specialist = (backend.load(model, network) for network in ("scout", "specialist"))
        return partial(search_along_arteries, scout, runner, specialist)
    if "arteries" in model.networks:
        return partial(search_slices_along_arteries, runner, backend.load(model, "arteries"))
    return partial(search_slices if runner.spec.slicing else search_with_detector_alone, runner)


@contextmanager
def open_analyser(
    model: str | Path = "default", backend: str = "auto", threshold: float | None = None
) -> Iterator[Analyser]:
    """Open and use it on one thread, as a GPU's context belongs to one."""
    loaded = load_model(model).with_threshold(threshold)
    with open_backend(backend) as opened:
        yield Analyser(loaded, opened)
