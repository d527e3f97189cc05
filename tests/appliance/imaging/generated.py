"""Seeded DICOM files in the many ways that one can be written. The fuzzer starts from these too."""

import struct
from io import BytesIO

import imagecodecs
import jpeg_ls
import numpy as np
import openjpeg
import pydicom
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from tests.appliance.imaging.scans import item

NATIVE = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
)
COMPRESSED = (uid.RLELossless, uid.JPEGLSLossless, uid.JPEGLSNearLossless, uid.JPEG2000Lossless, uid.JPEG2000)
NAMES = {
    "": "O'Neil^Ann",
    "ISO_IR 100": "Müller^Jörg\u00a0Maria",
    "ISO_IR 144": "Иванова^Анна",
    "ISO_IR 127": "قباني^نزار",
    "ISO_IR 192": "علی\u200cرضا^山田\u3000太郎",  # noqa: RUF001
    "GB18030": "Wang^XiaoDong=王^小东",
    "\\ISO 2022 IR 87": "Yamada^Tarou=山田\u3000太郎",
    "\\ISO 2022 IR 149": "Hong^Gildong=洪^吉洞=홍^길동",
}


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_image(seed, syntax, *, shape=(32, 34)):
    """A CT image with random text, sequences, bit depth, sign and frames."""
    rng, image = np.random.default_rng(seed), Dataset()
    character_set = pick(rng, list(NAMES))
    if character_set:
        image.SpecificCharacterSet = character_set.split("\\")
    image.update(
        {
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "SOPClassUID": uid.CTImageStorage,
            "SOPInstanceUID": uid.generate_uid(entropy_srcs=[str(seed)]),
            "StudyInstanceUID": uid.generate_uid(entropy_srcs=["study"]),
            "SeriesInstanceUID": uid.generate_uid(entropy_srcs=["series"]),
            "Modality": "CT",
            "PatientName": NAMES[character_set],
            "PatientID": NAMES[character_set][: rng.integers(9)].strip(),
            "ImagePositionPatient": rng.normal(0, 200, 3).round(rng.integers(5)).tolist(),
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [0.7, 0.7],
            "SliceThickness": 1,
            "RescaleSlope": pick(rng, [1, 1, 0.5, 0.0625]),
            "RescaleIntercept": pick(rng, [-1024, -1000, 0]),
            "NominalPercentageOfCardiacPhase": float(rng.integers(100)),
            "ReferencedImageSequence": _random_items(rng, depth=3),
        }
    )
    if rng.random() < 0.5:
        _undefine_lengths(image, rng)
    _add_pixels(image, syntax, rng, shape)
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = syntax
    return image


def encoded(image):
    stream = BytesIO()
    pydicom.dcmwrite(stream, image, enforce_file_format=True)
    return stream.getvalue()


def _random_items(rng, depth):
    items = [Dataset() for _ in range(rng.integers(4))]
    for each in (each for each in items if rng.random() < 0.8):
        each.InstanceNumber, each.Rows = int(rng.integers(9999)), int(rng.integers(9999))
        # Binary values may hold what looks like the end of a sequence, and an icon has pixel data too.
        decoy = b"\xfe\xff\xdd\xe0\0\0\0\0\xe0\x7f\x10\0" + rng.bytes(2 * rng.integers(700))
        each.private_block(0x0019, "ACME", create=True).add_new(1, "OB", decoy)
        each.add_new("PixelData", "OW", rng.bytes(8))
        if depth:
            each.ReferencedImageSequence = _random_items(rng, depth - 1)
            each.private_block(0x0019, "ACME").add_new(2, "SQ", _random_items(rng, 0))
    return items


def _undefine_lengths(dataset, rng):
    for element in (element for element in dataset if element.VR == "SQ"):
        element.is_undefined_length = rng.random() < 0.7
        for each in element.value:
            each.is_undefined_length_sequence_item = rng.random() < 0.7
            _undefine_lengths(each, rng)


def _add_pixels(image, syntax, rng, shape):
    frames, signed, bits = pick(rng, [1, 1, 3]), bool(rng.integers(2)), pick(rng, [12, 13, 16])
    # A stream may be less precise than Bits Stored says.
    precision = bits if syntax in (*NATIVE, uid.RLELossless) else pick(rng, [bits, 12, min(bits, 13)])
    patterns = rng.integers(0, 1 << precision, (frames, *shape), np.uint16)
    patterns[:, :4] = patterns[0, 0, 0]
    image.Rows, image.Columns = shape
    image.SamplesPerPixel, image.PhotometricInterpretation = 1, "MONOCHROME2"
    image.BitsAllocated, image.BitsStored, image.HighBit = 16, bits, bits - 1
    image.PixelRepresentation = int(signed)
    if frames > 1:
        image.NumberOfFrames = frames
        image.PerFrameFunctionalGroupsSequence = [
            item(PlanePositionSequence=item(ImagePositionPatient=[0, 0, z]))[0] for z in range(frames)
        ]
        _undefine_lengths(image, rng)
    if syntax in NATIVE:
        patterns |= rng.integers(0, 1 << 16, patterns.shape, np.uint16) & ~np.uint16((1 << bits) - 1)
        order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
        image.add_new("PixelData", "OW", patterns.astype(f"{order}u2").tobytes())
    else:
        streams = [_compress(frame, syntax, precision, rng) for frame in patterns]
        has_table = bool(rng.integers(2))
        image.add_new(
            "PixelData", "OB", encapsulate(streams, pick(rng, [1, 2]) if has_table else 1, has_table)
        )


def _compress(patterns, syntax, precision, rng):
    if syntax == uid.RLELossless:
        return rle(patterns, pick(rng, [b"", b"\0", b"\0\0", b"\xff\0", b"\x80", b"\xfe"]))
    if syntax in uid.JPEGLSTransferSyntaxes:
        error = 3 * (syntax == uid.JPEGLSNearLossless)
        return bytes(jpeg_ls.encode_buffer(patterns.tobytes(), *patterns.shape, 1, precision, error))
    if syntax in uid.JPEGTransferSyntaxes:
        return imagecodecs.jpeg8_encode(patterns, lossless=True, bitspersample=precision)
    # The stream's sign need not be the header's.
    spare = 16 - precision
    values = (patterns << spare).view(np.int16) >> spare if rng.integers(2) else patterns
    ratios = [2] if syntax == uid.JPEG2000 else None
    return openjpeg.encode(values, bits_stored=precision, compression_ratios=ratios)


def rle(patterns, padding):
    high, low = (
        imagecodecs.packbits_encode(part.astype(np.uint8), axis=-1) + padding
        for part in (patterns >> 8, patterns & 255)
    )
    return struct.pack("<3L52x", 2, 64, 64 + len(high)) + high + low
