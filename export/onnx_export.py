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
from scipy import ndimage

from appliance.demo.phantom import make_phantom
from appliance.imaging.grid import Grid
from engines.backend import open_backend
from engines.errors import ModelError
from engines.model import MANIFEST_NAME, Manifest, Model, NetworkSpec, load_model, save_manifest
from engines.verification import fill_input
from export.designs import Design
from export.network import Network

OPSET = 18
#: FP16 weights and bf16 arithmetic move probabilities a little, and most where they are near one half.
MAX_DIFFERENCE = 0.15
MAX_MEAN_DIFFERENCE = 0.002
_PREFIX = "network."


def export_model(
    networks: Mapping[Design, Network],
    folder: Path,
    *,
    name: str,
    operating_point: float,
    training_cases: tuple[str, ...],
    credit: tuple[str, ...],
) -> dict[str, float]:
    """Write the model if it agrees with PyTorch, and return each network's largest difference."""
    modules = {design.name: design.for_inference(deepcopy(network)) for design, network in networks.items()}
    with TemporaryDirectory() as scratch:
        staged = Path(scratch)
        specs = {design.name: _write_onnx(modules[design.name], design, staged) for design in networks}
        manifest = Manifest(
            name=name,
            networks=specs,
            borrowed={} if "anatomy" in specs else {"anatomy": "default"},
            operating_point=operating_point,
            training_cases=training_cases,
            credit=credit,
        )
        save_manifest(manifest, staged)
        differences = compare(load_model(staged), modules)
        folder.mkdir(parents=True, exist_ok=True)
        for file in (*(spec.file for spec in specs.values()), MANIFEST_NAME):
            shutil.copyfile(staged / file, folder / file)
    return differences


def compare(model: Model, modules: Mapping[str, torch.nn.Module]) -> dict[str, float]:
    """Run the appliance's CPU runtime and PyTorch in FP32 on one tile around a phantom's clots."""
    phantom = make_phantom(0, clots=True)
    volume = phantom.volume
    centre_lps = volume.grid.to_lps(ndimage.center_of_mass(phantom.clot))
    differences = {}
    with open_backend("cpu") as backend, torch.no_grad():
        for name, module in modules.items():
            runner = backend.load(model, name)
            half_mm = np.array(runner.spec.tile_zyx[::-1]) * runner.spec.spacing_mm / 2
            tile = Grid.upright(centre_lps - half_mm, centre_lps + half_mm, runner.spec.spacing_mm)
            fill_input(runner, volume.hu, tile.index_map(volume.grid))
            difference = abs(module(torch.tensor(runner.input)[None])[0].numpy() - runner.run())
            if not (difference.max() <= MAX_DIFFERENCE and difference.mean() <= MAX_MEAN_DIFFERENCE):
                raise ModelError(
                    f"The exported {name} network is up to {difference.max():.2f} off PyTorch, "
                    "so it was not written; train it again."
                )
            differences[name] = float(difference.max())
    return differences


def import_network(model: Model, design: Design) -> Network:
    """An exported network, with batch norm folded in, for fine-tuning or for PyTorch to run."""
    tensors = onnx.load_from_string(model.read_onnx(design.name)).graph.initializer
    weights = {
        tensor.name.removeprefix(_PREFIX): torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in tensors
        if tensor.name.startswith(_PREFIX)
    }
    return load_weights(design, weights, model.folder)


def load_weights(design: Design, weights: dict[str, torch.Tensor], source: Path) -> Network:
    try:
        return design.network().load(weights)
    except RuntimeError as error:
        raise ModelError(
            f"The {design.name} network in {source} is of another design; check --method and --width."
        ) from error


def _write_onnx(module: torch.nn.Module, design: Design, folder: Path) -> NetworkSpec:
    """TensorRT 11 takes its precision from the file, so the file is FP16 throughout."""
    example = torch.zeros(1, design.spec("").channels, 32, 32, 32, dtype=torch.float16)
    step = 2 ** (len(design.widths) - 1)
    axes = {axis: step * torch.export.Dim(name, min=2, max=64) for axis, name in enumerate("zyx", 2)}
    with _quietly():
        program = torch.onnx.export(
            deepcopy(module).half(),
            (example,),
            input_names=["windows"],
            output_names=["probabilities"],
            dynamic_shapes=(axes,),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    proto: Any = program.model_proto
    # The exporter's notes hold stack traces, with the paths of whoever exported.
    graph = proto.graph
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
    """The exporter remarks on its own internals; `compare` is what vouches for it."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        yield
