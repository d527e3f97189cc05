"""Between PyTorch and a model folder: FP16 ONNX files, checked against the networks they came from."""

import hashlib
import logging
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from msgspec.structs import replace
from scipy import ndimage
from torch import Tensor

from appliance.analysis.anatomy.structures import PARTS, Chamber, Structure
from appliance.demo.phantom import Phantom, make_phantom
from appliance.imaging.grid import Grid
from engines.arrays import Array
from engines.errors import ModelError
from engines.model import MANIFEST_NAME, Manifest, Model, NetworkSpec, load_model, save_manifest
from engines.openvino_runner import OpenVinoRunner, measure_int8_ranges
from engines.verification import fill_input
from export.designs import Design
from export.network import Network
from export.pixel_shuffle import read_weights, replace_transposed_convolutions

OPSET = 18
#: FP16 weights and short arithmetic move probabilities a little, and most where they are near one half.
MAX_DIFFERENCE = 0.15
MAX_MEAN_DIFFERENCE = 0.002
#: A tile of patches gives so few outputs that their mean says no more than their maximum.
_FEW = 100
_PREFIX = "network."


def export_model(
    networks: Mapping[Design, Network],
    folder: Path,
    *,
    name: str,
    operating_point: float,
    training_cases: tuple[str, ...],
    credit: tuple[str, ...],
    as_in_paper: bool = False,
) -> dict[str, float]:
    """Write the model if it agrees with PyTorch, and return each network's largest difference.

    A paper's U-Net borrows the default model's anatomy, and also its arteries unless it is `as_in_paper`.
    """
    borrowed = ["anatomy"] if as_in_paper else ["anatomy", "arteries"]
    modules = {design.name: design.for_inference(deepcopy(network)) for design, network in networks.items()}
    with TemporaryDirectory() as scratch:
        staged = Path(scratch)
        specs = {design.name: _write_onnx(modules[design.name], design, staged) for design in networks}
        manifest = Manifest(
            name=name,
            networks=specs,
            borrowed={} if "anatomy" in specs else dict.fromkeys(borrowed, "default"),
            operating_point=operating_point,
            training_cases=training_cases,
            credit=credit,
        )
        phantom, differences = make_phantom(0, clots=True), {}
        for design in networks:
            specs[design.name], differences[design.name] = _check(
                Model(staged, manifest), design, modules[design.name], phantom
            )
        save_manifest(replace(manifest, networks=specs), staged)
        folder.mkdir(parents=True, exist_ok=True)
        for file in (*(spec.file for spec in specs.values()), MANIFEST_NAME):
            shutil.copyfile(staged / file, folder / file)
    return differences


def set_operating_point(folder: Path, operating_point: float) -> None:
    save_manifest(replace(load_model(folder).manifest, operating_point=operating_point), folder)


def _check(
    model: Model, design: Design, module: torch.nn.Module, phantom: Phantom
) -> tuple[NetworkSpec, float]:
    """Run the appliance's CPU runtime and PyTorch in FP32 on one tile around the phantom's clots.

    Returns their largest difference, and the network's spec, with ranges if it agrees in integers too.
    """
    runner = OpenVinoRunner(model, design.name)
    centre_lps = phantom.volume.grid.to_lps(ndimage.center_of_mass(phantom.clot))
    half_mm = np.array(design.tile_zyx[::-1]) * design.spacing_mm / 2
    tile = Grid.upright(centre_lps - half_mm, centre_lps + half_mm, design.spacing_mm)
    fill_input(runner, phantom.volume.hu, tile.index_map(phantom.volume.grid))
    with torch.no_grad():
        expected = module(torch.tensor(runner.input)[None])[0].numpy()
    difference = abs(runner.run() - expected)
    if not _is_small(difference):
        raise ModelError(
            f"The exported {design.name} network is up to {difference.max():.2f} off PyTorch, "
            "so it was not written; train it again."
        )
    if design.int8:
        spec = replace(runner.spec, int8_ranges=measure_int8_ranges(model, design.name, runner.input))
        ranged = Model(model.folder, replace(model.manifest, networks={design.name: spec}))
        integers = OpenVinoRunner(ranged, design.name, "int8")
        integers.input[...] = runner.input
        if _is_small(rounding := abs(integers.run() - expected)):
            return spec, float(max(difference.max(), rounding.max()))
    return runner.spec, float(difference.max())


def _is_small(difference: Array) -> bool:
    return bool(
        difference.max() <= MAX_DIFFERENCE
        and (difference.size < _FEW or difference.mean() <= MAX_MEAN_DIFFERENCE)
    )


def import_network(model: Model, design: Design) -> Network:
    """An exported network, with batch norm folded in, for fine-tuning or for PyTorch to run."""
    graph = onnx.load_from_string(model.read_onnx(design.name)).graph
    weights = {
        name.removeprefix(_PREFIX): torch.tensor(array)
        for name, array in read_weights(graph).items()
        if name.startswith(_PREFIX)
    }
    if design.exclusive:
        weights |= _head_for(design, model.spec(design.name).outputs, weights)
    return load_weights(design, weights, model.folder)


def _head_for(design: Design, outputs: tuple[str, ...], weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Widens the head of an anatomy network without chambers: each starts as the structure that holds it."""
    known = [Structure.OTHER, *(PARTS[name] for name in outputs)]
    wanted = [Structure.OTHER, *(PARTS[name] for name in design.outputs)]
    rows = [known.index(part if part in known else Chamber(part).structure) for part in wanted]
    sharing = torch.tensor([rows.count(row) for row in rows])
    return {
        "head.weight": weights["head.weight"][rows],
        "head.bias": weights["head.bias"][rows] - sharing.log(),
    }


def load_weights(design: Design, weights: dict[str, torch.Tensor], source: Path) -> Network:
    try:
        return design.network().load(weights)
    except RuntimeError as error:
        raise ModelError(
            f"The {design.name} network in {source} is of another design; check --method and --width."
        ) from error


def _write_onnx(module: torch.nn.Module, design: Design, folder: Path) -> NetworkSpec:
    """TensorRT 11 takes its precision from the file, so the file is FP16 throughout."""
    shape_zyx = design.tile_zyx if design.patches else (32, 32, 32)
    example = torch.zeros(1, design.spec("").channels, *shape_zyx, dtype=torch.float16)
    axes = {axis: design.stride * torch.export.Dim(name, min=2, max=64) for axis, name in enumerate("zyx", 2)}
    with _quietly():
        program = torch.onnx.export(
            deepcopy(module).half(),
            (example,),
            input_names=["windows"],
            output_names=["probabilities"],
            dynamic_shapes=None if design.patches else (axes,),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    proto: Any = program.model_proto
    graph = proto.graph
    replace_transposed_convolutions(graph)
    # The exporter's notes hold stack traces, with the paths of whoever exported.
    for part in (
        proto,
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        part.ClearField("metadata_props")
    data = proto.SerializeToString()
    spec = design.spec(hashlib.sha256(data).hexdigest())
    (folder / spec.file).write_bytes(data)
    return spec


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter remarks on its own internals; `_check` is what vouches for it."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        yield
