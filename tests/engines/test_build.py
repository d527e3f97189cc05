import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from engines.build import build_engines
from engines.errors import BackendError
from engines.layers import distinct_operators, transposed_upsampling
from engines.model import MANIFEST_NAME, SHIPPED_MODELS, load_model
from engines.plans import PlanCache, default_cache_dir
from engines.tensorrt_library import import_tensorrt

pytest.importorskip("tensorrt_rtx")


def test_real_builder_accepts_every_shipped_model(model, tmp_path):
    shipped = [load_model(path.parent) for path in SHIPPED_MODELS.glob(f"*/{MANIFEST_NAME}")]
    for each in (model, *shipped):
        engines = build_engines(each, "tensorrt-rtx", tmp_path / each.manifest.name)
        assert [engine.network for engine in engines] == list(each.networks)
        assert all(engine.path.stat().st_size > 1000 and not engine.cached for engine in engines)


def test_only_a_damaged_engine_is_built_again(model, tmp_path):
    anatomy, detector = build_engines(model, "tensorrt-rtx", tmp_path)
    damaged = bytearray(detector.path.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    detector.path.write_bytes(damaged)

    assert [engine.cached for engine in build_engines(model, "tensorrt-rtx", tmp_path)] == [True, False]
    assert [engine.cached for engine in build_engines(model, "tensorrt-rtx", tmp_path)] == [True, True]
    assert set(tmp_path.iterdir()) == {anatomy.path, detector.path}


def test_plans_are_not_shared_between_libraries_cards_weights_or_tiles(make_model, model, tmp_path):
    def library(name="tensorrt", version="11.4"):
        return SimpleNamespace(
            name=name, api=SimpleNamespace(__version__=version), build=lambda *_, **__: b"plan"
        )

    plans = PlanCache(library(), "Orin (sm_87)", tmp_path)
    assert [plans.fetch(model, "detector").cached for _ in range(2)] == [False, True]
    assert plans.fetch(make_model(threshold=0.9), "detector").cached
    assert not plans.fetch(make_model(activation="Tanh"), "detector").cached
    assert not plans.fetch(make_model(tile_zyx=(16, 16, 16)), "detector").cached
    assert not replace(plans, gpu="Thor (sm_110)").fetch(model, "detector").cached
    assert not replace(plans, library=library(version="10.16")).fetch(model, "detector").cached
    assert not replace(plans, library=library(name="tensorrt-rtx")).fetch(model, "detector").cached


def test_a_gpu_finds_the_plan_that_was_built_without_one(model, tmp_path):
    portable = PlanCache(import_tensorrt("tensorrt-rtx"), None, tmp_path)
    plan = portable.fetch(model, "detector")
    assert replace(portable, gpu="RTX 4090 (sm_89)").fetch(model, "detector") == replace(plan, cached=True)


def test_real_builder_accepts_each_operator_as_it_is_cut_out_for_qualification():
    library, suspect = import_tensorrt("tensorrt-rtx"), transposed_upsampling()
    cuts = [layers.cut([node]) for layers, node in distinct_operators(load_model("default"))]
    for onnx, inputs in (*cuts, suspect.cut(suspect.nodes)):
        assert library.build(onnx, inputs[0].shape, portable=True)


def test_unknown_operator_is_refused_with_tensorrts_reason(make_model, tmp_path):
    with pytest.raises(BackendError, match=r"cannot read the network \(.*(Sparkle|[Pp]lugin).*\); export"):
        build_engines(make_model(activation="Sparkle"), "tensorrt-rtx", tmp_path)


def test_tile_that_the_network_cannot_take_is_refused(make_model, tmp_path):
    with pytest.raises(BackendError, match="cannot build the engine"):
        build_engines(make_model(tile_zyx=(17, 17, 17)), "tensorrt-rtx", tmp_path)


def test_unwritable_cache_is_named(model, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BackendError, match=r"cannot be saved in .*file"):
        build_engines(model, "tensorrt-rtx", tmp_path / "file")


def test_missing_tensorrt_says_what_to_install(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    assert import_tensorrt("auto").name == "tensorrt-rtx"
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    with pytest.raises(BackendError, match=r"TensorRT is not installed; install clotwatch\[gpu\]"):
        build_engines(model)


def test_cpu_has_nothing_to_build(model):
    with pytest.raises(BackendError, match="no engines to build"):
        build_engines(model, "cpu")


def test_service_cache_comes_before_the_users(monkeypatch, tmp_path):
    monkeypatch.delenv("CACHE_DIRECTORY", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert default_cache_dir() == tmp_path / "clotwatch/engines"
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path / "service"))
    assert default_cache_dir() == tmp_path / "service/engines"
