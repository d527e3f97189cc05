"""A series whose files prove it whole does not wait for more."""

from dataclasses import replace

import pytest
from msgspec import structs

from appliance.domain.result import Quality
from appliance.domain.states import Transfer
from appliance.imaging.series import find_series
from tests.appliance.imaging.scans import AFFINE, body, copy, cut, edit, join_frames, write, zipped
from tests.appliance.service import bench as bench_module
from tests.appliance.service.kit import analyse

SLICES = 21


def chest(folder, step_mm=10, **attributes):
    volume = body(shape=(SLICES, 32, 40), affine=AFFINE * [step_mm / 2.5, 1, 1, 1])
    return write(folder, replace(volume, slice_mm=step_mm), **attributes)


def is_proven(*paths):
    (series,) = find_series(paths)
    return series.proven_whole


@pytest.mark.parametrize(
    "keyword", ["NumberOfSeriesRelatedInstances", "ImagesInSeries", "ImagesInAcquisition"]
)
def test_a_count_is_proof_once_it_is_met_by_whole_files_that_differ(tmp_path, keyword):
    *others, last = chest(tmp_path, **{keyword: SLICES})
    assert is_proven(*others, last)
    assert not is_proven(*others)
    assert not is_proven(*others, *copy(others[:1], tmp_path / "again"))
    cut(last, -100)
    assert not is_proven(*others, last)


def test_the_count_of_ge_is_read_only_in_its_own_block(tmp_path):
    def counted_by(creator):
        return lambda image, _: image.private_block(0x25, creator, create=True).add_new(7, "SL", SLICES)

    assert is_proven(*edit(chest(tmp_path / "ge"), counted_by("GEMS_SERS_01")))
    assert not is_proven(*edit(chest(tmp_path / "other"), counted_by("ACME")))


def test_one_short_acquisition_may_be_followed_by_another(tmp_path):
    assert not is_proven(*chest(tmp_path, step_mm=5, ImagesInAcquisition=SLICES))


def test_one_multi_frame_file_is_proof_unless_it_is_a_part(tmp_path):
    file = join_frames(chest(tmp_path))
    assert is_proven(file)
    assert not is_proven(*edit([file], ConcatenationUID="1.2.3"))


def test_an_archive_is_proof_unless_a_gap_or_a_count_says_otherwise(tmp_path):
    files, archive = chest(tmp_path), tmp_path / "study.zip"
    assert not is_proven(*files)
    assert is_proven(zipped(archive, files))
    assert not is_proven(zipped(archive, files[:5] + files[6:]))
    assert not is_proven(zipped(archive, edit(files, ImagesInSeries=2 * SLICES)))


@pytest.mark.parametrize(
    ("count", "ending", "state"),
    [
        (SLICES, Transfer.UNKNOWN, "done"),
        (SLICES + 1, Transfer.UNKNOWN, "receiving"),
        (SLICES, Transfer.OPEN, "receiving"),
    ],
)
def test_a_clipped_scan_goes_out_at_once_only_with_proof(bench, monkeypatch, count, ending, state):
    def clipped(series):
        return structs.replace(analyse(series), quality=Quality(incomplete=True))

    monkeypatch.setattr(bench_module, "analyse", clipped)
    bench.ending = ending
    bench.send(chest(bench.root / "outbox", ImagesInSeries=count))
    bench.wait(1.5)
    assert (bench.rows[0][0], len(bench.analysed)) == (state, 1)
