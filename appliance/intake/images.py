"""Describes the images that have just arrived, so that the study policy can tell when they come again."""

import zlib
from collections.abc import Iterable
from contextlib import suppress

from appliance.domain.images import Image, Images, Place
from appliance.imaging.header import Header
from appliance.imaging.pixels import Decoder, SliceError
from appliance.imaging.slices import Slice


def describe_images(headers: Iterable[Header]) -> Images:
    """Reads each file once. Of several copies of an image, the last one counts."""
    images: Images = {}
    readable, decoder = [header for header in headers if header.whole and header.slices], Decoder()
    decoder.expect(header.slices[0] for header in readable)
    for header in readable:
        # A file that has changed since its header was read will arrive again.
        with suppress(SliceError, MemoryError):
            image = _describe(header, decoder)
            images |= {place_of(frame): image for frame in header.slices}
    return images


def place_of(image: Slice) -> Place:
    """Ledgers keep these, so a change to the recipe would hide corrections of the series in them."""
    return f"{image.acquisition} {' '.join(str(round(mm * 100)) for mm in image.position_lps)}"


def _describe(header: Header, decoder: Decoder) -> Image:
    """The frames of one file share its checksum."""
    pixels = header.slices[0].pixels
    end = None if pixels.length is None else pixels.offset + pixels.length
    checksum = zlib.crc32(memoryview(decoder.load(pixels))[pixels.offset : end])
    # Implicit and explicit little endian, deflated or not, hold the same bytes.
    plain = pixels.length is not None and not pixels.syntax.endswith("1.2.2")
    return Image(f"{'' if plain else pixels.syntax} {pixels.frames}", checksum, header.accession)
