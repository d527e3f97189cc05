"""Fills a pack from folders of labelled scans."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from appliance.analysis.anatomy.segmentation import find_anatomy
from appliance.terminal.output import warn
from engines.backend import open_backend
from engines.model import load_model
from export.datasets import Case, LabelledScan, select_cases
from export.labelling.seeds import SeededScan, Seeds, seeds_from_anatomy
from export.pack import SUFFIX, save_scan
from export.prepare import pack_phantom, pack_scan

#: Each seed with the strain of its right heart. They are not those of the demo or the tests.
PHANTOMS = {101: 0.0, 102: 1.0}


def fill_pack(
    data: Sequence[Path],
    pack: Path,
    seeded: Mapping[str, SeededScan],
    on_progress: Callable[[str, int, int], None],
) -> list[Path]:
    """The packed files of every case in `data`, and of the phantoms. Those that the pack has are kept."""
    cases = select_cases(data, ())
    pack.mkdir(parents=True, exist_ok=True)
    files = []
    for done, case in enumerate(cases):
        on_progress(case.name, done, len(cases))
        files.append(pack / f"{case.name}{SUFFIX}")
        if not files[-1].exists():
            _pack_case(case, seeded.get(case.name), pack)
    for seed, strain in PHANTOMS.items():
        files.append(pack / f"phantom-{seed}{SUFFIX}")
        if not files[-1].exists():
            save_scan(pack_phantom(seed, strain), pack)
    return sorted(files)


def _pack_case(case: Case, seeded: SeededScan | None, pack: Path) -> None:
    scan = case.load()
    credit, seeds = (seeded.credit, seeded.seeds()) if seeded else ("", _find_seeds(scan))
    packed = pack_scan(case.name, credit or case.credit, scan, seeds)
    if packed.chest is None and scan.clot.any():
        warn([f"{case.name} has no seeds in its vessels, so its emboli are not learnt; give it --seeds."])
    save_scan(packed, pack)


def _find_seeds(scan: LabelledScan) -> Seeds:
    with open_backend() as backend:
        runner = backend.load(load_model("default"), "anatomy")
        return seeds_from_anatomy(find_anatomy(runner, backend.upload(scan.volume.hu), scan.volume.grid))
