import os
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from engines import runtime
from engines.errors import ModelError
from engines.openvino_runner import OpenVinoRunner


@pytest.mark.parametrize("network", ["anatomy", "detector"])
def test_each_tile_matches_pytorch(model, torch_modules, network):
    runner, rng = OpenVinoRunner(model, network), np.random.default_rng(0)
    for extent, shape in [((16, 32, 48), (16, 32, 48)), ((3, 17, 16), (16, 32, 16))] * 2:
        runner.fit(extent)
        assert runner.input.shape[1:] == shape
        tile = rng.random(runner.input.shape, np.float32)
        runner.input[...] = tile
        expected = torch_modules[network](torch.from_numpy(tile)[None])[0]
        np.testing.assert_allclose(runner.run(), expected, atol=0.02)


@pytest.mark.parametrize(
    "fault", [{"activation": "Sparkle"}, {"tile_zyx": (17, 17, 17)}, {"outputs": ("one", "too many")}]
)
def test_network_that_does_not_fit_its_manifest_is_refused(make_model, fault):
    with pytest.raises(ModelError, match=r"detector\.onnx.*export the model again"):
        OpenVinoRunner(make_model(**fault), "detector")


def test_a_run_loads_no_telemetry_no_cupy_and_opens_no_socket(model, tmp_path):
    script = """
import os, sys
sockets = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and sockets.append(event))
from engines.backend import open_backend
from engines.model import load_model
open_backend("cpu").load(load_model(sys.argv[1]), "detector").run()
loaded = [name for name in sys.modules if "telemetry" in name or "cupy" in name]
print(os.environ["OPENVINO_TELEMETRY_OPTOUT"], sockets, loaded)
"""
    env = os.environ | {"HOME": str(tmp_path)}
    env.pop("OPENVINO_TELEMETRY_OPTOUT", None)
    printed = subprocess.check_output([sys.executable, "-c", script, model.folder], env=env, text=True)
    assert printed == "1 [] []\n"
    assert not list(tmp_path.iterdir())


def test_a_network_that_is_compiled_ahead_is_handed_over_once_and_so_is_its_fault(model, monkeypatch):
    compile_for_cpu = Mock(side_effect=[ModelError("ahead"), *range(9)])
    monkeypatch.setattr(runtime, "_compile_for_cpu", compile_for_cpu)
    runtime.load_ahead(model)
    first, *others = model.networks
    with pytest.raises(ModelError, match="ahead"):
        runtime.load_on_cpu(model, first)
    assert [runtime.load_on_cpu(model, name) for name in (*others, first)] == list(range(len(model.networks)))
