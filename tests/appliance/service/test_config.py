from pathlib import Path

import pytest

from appliance.errors import SettingError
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


PACS = '[[pacs]]\nname = "a"\nhost = "h"\nport = 1\n'
WEBHOOK = '[[webhook]]\nname = "a"\nurl = "http://h"\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('stat = "/s"', "There is no setting `stat`; did you mean `state`?"),
        ("[retention]\nscan_days = 1", "no setting `scan_days` in `retention`; did you mean `scans_days`?"),
        ("[reciever]", "did you mean `receiver`?"),
        ("[metrics]\nxyz = 1", "the choices are port, host."),
        ('[timing]\nmodel = "em"', "move it above the first section."),
        ("quiet_s = 1", "it belongs in the section `timing`."),
        (
            "[timing]\nquiet_s = nan",
            "`timing.quiet_s` must be a number without quotes, above 0 and at most 3600.",
        ),
        ("[timing]\nquiet_s = 30", "In `timing`, `stall_s` must be at least `quiet_s`."),
        ('nifti = "yes"', "`nifti` must be true or false, without quotes."),
        (
            '[metrics]\nport = "80"',
            "`metrics.port` must be a whole number without quotes, at least 1 and at most",
        ),
        ("[receiver]\nport = 104", "`callers` is missing in `receiver`; add it, as a table such as"),
        ('[receiver]\ncallers = {CT = "scanner"}', "`callers.CT` is 'scanner', and must be an IP address"),
        (
            '[receiver]\ncallers = {SEVENTEEN_LETTERS = "::1"}',
            "`SEVENTEEN_LETTERS` in `receiver.callers` must be",
        ),
        ('[pacs]\nname = "a"', "it takes double brackets: [[pacs]]."),
        ("[[metrics]]", "`metrics` must be a table."),
        (PACS + 'aetitle = "A"', "in `pacs[1]`; did you mean `ae_title`?"),
        (
            PACS + 'ae_title = "A"\n' + PACS + 'ae_title = "B "',
            "`pacs[2].ae_title` must be an AE title: 1 to 16",
        ),
        (PACS + 'ae_title = "A"\ntls = {cert = "c"}', "in `pacs[1].tls`; did you mean `certificate`?"),
        (WEBHOOK.replace("http", "ftp"), "`webhook[1].url` must be a URL that starts with http://"),
        (WEBHOOK.replace("//h", "//h:secret"), "`url` needs a host and a valid port"),
        (WEBHOOK + 'headers = {Token = "secret\\n"}', "`webhook[1].headers.Token` must be one line of ASCII"),
        (
            WEBHOOK + 'verdicts = ["positive"]',
            'each item one of "not_assessable", "not_detected", "suspected".',
        ),
        (WEBHOOK * 2, "Each destination needs a `name` of its own."),
        ("state = 7", "`state` must be a path in quotes."),
        ("state = /in", "line 2"),
        ('model = "defualt"', "no `model` named defualt; did you mean `default`?"),
        ('backend = "CPU"', "did you mean `cpu`?"),
        ('state = "/in/state"', "The state folder lies in the inbox"),
        (WEBHOOK + 'tls = {ca = "/nowhere.pem"}', "TLS cannot use /nowhere.pem"),
    ],
)
def test_mistake_is_said_plainly_and_quotes_no_secret(file, text, said):
    file.write_text(f'inbox = "/in"\n{text}')
    with pytest.raises(SettingError) as raised:
        load_config(file).check()
    assert said in str(raised.value)
    assert not any(jargon in str(raised.value) for jargon in ("$", "\\Z", "Expected", "secret"))


@pytest.mark.parametrize(
    ("content", "named"), [(b"", "`inbox` is missing"), (SETTINGS.encode("utf-16"), "UTF-8")]
)
def test_file_that_cannot_be_a_config_is_named(file, content, named):
    file.write_bytes(content)
    with pytest.raises(SettingError, match=named):
        load_config(file)
