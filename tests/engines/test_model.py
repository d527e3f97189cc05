import pytest

from engines import model as model_module
from engines.errors import ModelError
from engines.model import MANIFEST_NAME, load_model


def test_shipped_model_is_found_by_name(model, monkeypatch):
    monkeypatch.setattr(model_module, "SHIPPED_MODELS", model.folder.parent)
    assert load_model(model.folder.name) == model
    with pytest.raises(ModelError, match=f"no model at absent.*one of: .*{model.folder.name}"):
        load_model("absent")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"format_version": 2', '"format_version": 3', "has format 3; upgrade"),
        ('"overlap"', '"overlay"', "not a valid manifest.*overlay"),
        ('"threshold": 0.5', '"threshold": 0', "not a valid manifest.*threshold"),
        ("detector.onnx", "../detector.onnx", "not a valid manifest.*file"),
        ("{", "", "not a valid manifest"),
    ],
)
def test_faulty_manifest_is_refused(model, old, new, complaint):
    path = model.folder / MANIFEST_NAME
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ModelError, match=complaint):
        load_model(model.folder)


def test_damaged_missing_or_unknown_network_is_refused(model):
    path = model.folder / "detector.onnx"
    path.write_bytes(model.read_onnx("detector")[:-1])
    with pytest.raises(ModelError, match="checksum"):
        model.read_onnx("detector")
    path.unlink()
    with pytest.raises(ModelError, match="cannot be read"):
        model.read_onnx("detector")
    with pytest.raises(ModelError, match="no heart network"):
        model.read_onnx("heart")
