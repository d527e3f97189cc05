import os
import pwd
from pathlib import Path
from unittest.mock import Mock

import pytest

from appliance.cli import build as command
from engines.plans import default_cache_dir

pytestmark = pytest.mark.skipif(os.geteuid(), reason="needs root")
NOBODY = pwd.getpwnam("nobody")


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Runs the command beside an installed service, and says with what, where and as whom it would build."""
    (tmp_path / "cache").mkdir()
    os.chown(tmp_path / "cache", NOBODY.pw_uid, NOBODY.pw_gid)
    (tmp_path / "clotwatch.toml").write_text('inbox = "/in"\nmodel = "em"\nbackend = "tensorrt-rtx"')
    monkeypatch.setattr(command, "SERVICE_CACHE", tmp_path / "cache")
    monkeypatch.setattr(command, "SERVICE_CONFIG", tmp_path / "clotwatch.toml")
    monkeypatch.setattr(os, "environ", {"HOME": "/home/ada"})
    for name in ("setgroups", "setgid", "setuid"):
        monkeypatch.setattr(os, name, Mock())

    def run(**flags):
        built = []
        monkeypatch.setattr(command, "_build", lambda *what: built.extend([*what, default_cache_dir()]) or [])
        command.build(**{"model": None, "backend": None} | flags)
        return (*built, [call.args[0] for call in os.setuid.call_args_list])

    return run


def test_root_builds_the_service_s_model_into_its_cache_as_its_user(build, tmp_path):
    assert build() == ("em", "tensorrt-rtx", tmp_path / "cache/engines", [NOBODY.pw_uid])
    assert Path.home() == tmp_path / "cache"


def test_another_user_is_told_that_the_service_will_not_see_the_engines(build, monkeypatch, capsys):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert build(model="unet-2d") == ("unet-2d", "auto", Path("/home/ada/.cache/clotwatch/engines"), [])
    assert "sudo" in capsys.readouterr().out


def test_a_cache_that_was_asked_for_is_used(build):
    os.environ["XDG_CACHE_HOME"] = "/elsewhere"
    assert build() == ("default", "auto", Path("/elsewhere/clotwatch/engines"), [])
