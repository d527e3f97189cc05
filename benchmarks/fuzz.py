"""Fuzzes the way from a file's bytes to a volume, guided by coverage. It needs `pip install atheris`.

    python -m benchmarks.fuzz FOLDER [SECONDS]

Any input must give a volume or a refusal, within the limits below. One that does not is saved in FOLDER.
"""

import shutil
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["appliance"]):
    from appliance.errors import NotCandidateError, UnreadableSeriesError
    from appliance.imaging.files import read_headers
    from appliance.imaging.reader import read_volume
    from appliance.imaging.series import group_series

from pydicom.uid import JPEGLosslessSV1

from tests.appliance.imaging.generated import COMPRESSED, NATIVE, encoded, random_image
from tests.appliance.imaging.scans import body, write

#: libFuzzer's timeout goes by the clock, so on a busy machine it can only catch a hang.
LIMITS = ["-rss_limit_mb=2048", "-malloc_limit_mb=2048", "-timeout=600", "-max_len=32768"]
MAX_CPU_S = 5


def read(file: Path) -> None:
    began_s = time.process_time()
    for series in group_series(read_headers(file)):
        _ = series.study_key, series.rank, series.proven_whole, series.study.scanned_at
        with suppress(NotCandidateError, UnreadableSeriesError):
            read_volume(series)
    if time.process_time() - began_s > MAX_CPU_S:
        raise TimeoutError


def main(folder: Path, seconds: str = "3600") -> None:
    warnings.simplefilter("ignore")
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, syntax in enumerate((*NATIVE, *COMPRESSED, JPEGLosslessSV1) * 12):
        (corpus / f"seed-{number}").write_bytes(encoded(random_image(number, syntax, shape=(32, 32))))
    for form in ("zip", "tar", "gztar"):
        with tempfile.TemporaryDirectory() as scan:
            write(Path(scan), body(shape=(3, 24, 24)))
            shutil.make_archive(str(corpus / "seed"), form, scan)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "1.dcm")

        def try_one(content: bytes) -> None:
            file.write_bytes(content)
            try:
                read(file)
            except Exception as error:
                # One input is kept for each place that fails, and the search goes on.
                place = traceback.extract_tb(error.__traceback__)[-1]
                name = f"failure-{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
                (folder / name).write_bytes(content)

        options = [f"-max_total_time={seconds}", f"-artifact_prefix={folder}/", "-print_final_stats=1"]
        atheris.Setup([sys.argv[0], str(corpus), *LIMITS, *options], try_one)
        atheris.Fuzz()


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
