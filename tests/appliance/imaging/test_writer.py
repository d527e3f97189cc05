"""The phantom writer, on which every other test of reading rests."""

import shutil
import subprocess

import pytest

from tests.appliance.imaging.scans import write


def test_seed_decides_every_byte(tmp_path):
    first, again, other = (
        write(tmp_path / name, seed=seed)[0] for name, seed in zip("abc", (1, 1, 2), strict=True)
    )
    assert first.read_bytes() == again.read_bytes() != other.read_bytes()


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs Debian's dicom3tools")
def test_files_conform_to_the_ct_image_definition(tmp_path):
    report = subprocess.run(["dciodvfy", write(tmp_path)[0]], capture_output=True, text=True, check=False)
    assert report.stderr.split() == ["CTImage"]
