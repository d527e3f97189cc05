import hashlib

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from engines.model import Manifest, NetworkSpec, load_model, save_manifest
from export.pixel_shuffle import replace_transposed_convolutions


def tiny_unet_weights(windows, outputs):
    rng = np.random.default_rng(outputs)
    shapes = {
        "stem": (8, windows, 3, 3, 3),
        "down": (16, 8, 3, 3, 3),
        "up": (16, 8, 2, 2, 2),
        "head": (outputs, 8, 1, 1, 1),
        "up_bias": (8,),
    }
    return {name: rng.normal(0, 0.15, shape).astype(np.float16) for name, shape in shapes.items()}


def tiny_unet_onnx(windows, outputs, activation, transposed):
    """One level of a U-Net, with each operator that the shipped networks use, or that 0.1.0's did."""
    nodes = [
        helper.make_node("Conv", ["tile", "stem"], ["a"], pads=[1] * 6),
        helper.make_node("Relu", ["a"], ["skip"]),
        helper.make_node("Conv", ["skip", "down"], ["b"], pads=[1] * 6, strides=[2] * 3),
        helper.make_node("ConvTranspose", ["b", "up", "up_bias"], ["c"], strides=[2] * 3),
        helper.make_node("Add", ["c", "skip"], ["d"]),
        helper.make_node("Conv", ["d", "head"], ["logits"]),
        helper.make_node(
            activation, ["logits"], ["probability"], axis=1 if activation == "Softmax" else None
        ),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("tile", TensorProto.FLOAT16, [1, windows, *"zyx"])],
        [helper.make_tensor_value_info("probability", TensorProto.FLOAT16, [1, outputs, *"zyx"])],
        [numpy_helper.from_array(value, name) for name, value in tiny_unet_weights(windows, outputs).items()],
    )
    if not transposed:
        replace_transposed_convolutions(graph)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


def write_network(folder, name, windows_hu, channels, activation, transposed=False, **changes):
    onnx = tiny_unet_onnx(len(windows_hu), channels, activation, transposed).SerializeToString()
    (folder / f"{name}.onnx").write_bytes(onnx)
    fields = {
        "file": f"{name}.onnx",
        "sha256": hashlib.sha256(onnx).hexdigest(),
        "spacing_mm": 1.0,
        "windows_hu": windows_hu,
        "tile_zyx": (16, 32, 48),
        "overlap": 8,
        "outputs": tuple("abcd"[:channels]),
        "threshold": 0.5,
    }
    return NetworkSpec(**fields | changes)


@pytest.fixture
def make_model(tmp_path_factory):
    """Writes a model of two tiny networks. Keywords change the detector, which comes second."""

    def make(activation="Sigmoid", **changes):
        folder = tmp_path_factory.mktemp("model")
        networks = {
            "anatomy": write_network(folder, "anatomy", ((-1000, 600),), 4, "Softmax"),
            "detector": write_network(folder, "detector", ((-1000, 400), (0, 500)), 1, activation, **changes),
        }
        manifest = Manifest(name="tiny", networks=networks, operating_point=0.5, training_cases=(), credit=())
        save_manifest(manifest, folder)
        return load_model(folder)

    return make


@pytest.fixture
def model(make_model):
    return make_model()


@pytest.fixture
def torch_modules(model):
    """The tiny model's networks in PyTorch, as an independent reference."""
    import torch
    from torch.nn import functional

    class TinyUNet(torch.nn.Module):
        def __init__(self, spec):
            super().__init__()
            for name, value in tiny_unet_weights(len(spec.windows_hu), len(spec.outputs)).items():
                self.register_buffer(name, torch.from_numpy(value).float())

        def forward(self, tile):
            skip = functional.conv3d(tile, self.stem, padding=1).relu()
            low = functional.conv3d(skip, self.down, stride=2, padding=1)
            up = functional.conv_transpose3d(low, self.up, self.up_bias, stride=2)
            logits = functional.conv3d(up + skip, self.head)
            return logits.softmax(1) if len(self.head) > 1 else logits.sigmoid()

    return {name: TinyUNet(spec) for name, spec in model.manifest.networks.items()}


@pytest.fixture
def hu():
    """Noise, on which any slip of an index shows."""
    return np.random.default_rng(0).integers(-1000, 1000, (21, 37, 45), dtype=np.int16)
