from pathlib import Path

import pytest

from appliance.errors import InputError
from appliance.intake.timing import Timing
from appliance.service.config import Config, load_config

SETTINGS = 'inbox = "/in"\nmodel = "em"\n[timing]\nquiet_s = 2\n'


@pytest.fixture
def file(tmp_path):
    return tmp_path / "clotwatch.toml"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_windows_files_read_the_same(file, encoding, newline):
    file.write_text(SETTINGS, encoding=encoding, newline=newline)
    assert load_config(file) == Config(inbox=Path("/in"), model="em", timing=Timing(quiet_s=2))


def test_flags_override_the_file(file):
    file.write_text(SETTINGS)
    config = load_config(file, inbox=Path("other"), model=None)
    assert (config.inbox, config.model) == (Path.cwd() / "other", "em")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (b'inbox = "/in"\nstat = "/s"', "`stat`"),
        (b'inbx = "/in"', "`inbx`"),
        (b'inbox = "/in"\n[timing]\nqiuet_s = 1', "`qiuet_s`"),
        (b'inbox = "/in"\n[timing]\nquiet_s = nan', "quiet_s"),
        (b'inbox = "/in"\n[timing]\nquiet_s = 30', "stall_s"),
        (b'inbox = "/in"\n[receiver]\nport = 104', "`callers`"),
        (b'inbox = "/in"\n[receiver]\ncallers = {CT = "scanner"}', "scanner"),
        (b'inbox = "/in"\n[[pacs]]\nname = "a"\nhost = "h"\nport = 1\naet = "A"', "`aet`"),
        (b'inbox = "/in"\n[[webhook]]\nname = "a"\nurl = "file:///etc/passwd"', "url"),
        (b'inbox = "/in"' + b'\n[[webhook]]\nname = "a"\nurl = "http://h"' * 2, "`name`"),
        (b"inbox = 7", "inbox"),
        (b"", "`inbox`"),
        (b"inbox = /in", "line 1"),
        (SETTINGS.encode("utf-16"), "UTF-8"),
    ],
)
def test_mistake_is_named(file, text, named):
    file.write_bytes(text)
    with pytest.raises(InputError, match=named):
        load_config(file)
