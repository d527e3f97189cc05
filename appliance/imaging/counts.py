"""What a file says of how many others belong with it."""

from typing import NamedTuple

from appliance.imaging.elements import Elements

#: GE's Images in Series, a signed 32-bit number, and the element that reserves its block.
_GE_COUNT, _GE_CREATOR = 0x00251007, 0x00250010


class Counts(NamedTuple):
    """Each is 0 where the file does not state it."""

    in_series: int = 0
    in_acquisition: int = 0
    #: A multi-frame image may be split over several files. It is -1 for such a part that states no total.
    in_concatenation: int = 0

    @classmethod
    def of(cls, file: Elements) -> Counts:
        in_series = file.number("NumberOfSeriesRelatedInstances") or file.number("ImagesInSeries")
        if not in_series and file[_GE_CREATOR].startswith(b"GEMS_SERS_01"):
            in_series = int.from_bytes(file[_GE_COUNT][:4], "little" if file.little_endian else "big")
        parts = (file.word("InConcatenationTotalNumber") or -1) if file.raw("ConcatenationUID") else 0
        return cls(int(in_series or 0), int(file.number("ImagesInAcquisition") or 0), parts)
