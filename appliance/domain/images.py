"""Compares the images of two series, or of two transfers of one series."""

import msgspec

#: An image's acquisition number and its position in the patient, as text.
Place = str

#: The share of a series that must come again to correct it. The rest may be lost or still on its way.
NEARLY_ALL = 0.9


class Image(msgspec.Struct, frozen=True, array_like=True):
    """The latest copy of one image. UIDs play no part: anonymisers repeat them, and a PACS renews them."""

    #: How the pixels are stored. Checksums can be compared only where this is the same.
    encoding: str
    checksum: int
    accession: str
    #: The ledger's tick when this copy came, which orders arrivals whatever the clocks say.
    arrived: int = 0


Images = dict[Place, Image]


def contradict(some: Images, others: Images) -> bool:
    """Whether the two hold different pixels at any one place, and so are different scans."""
    return any(
        (other := others.get(place)) and other.encoding == image.encoding and other.checksum != image.checksum
        for place, image in some.items()
    )


def nearly_all_among(some: Images, others: Images) -> bool:
    shared = len(some.keys() & others.keys())
    return bool(shared) and shared >= NEARLY_ALL * len(some) and not contradict(some, others)


def came_again(earlier: Images, later: Images) -> bool:
    """Whether nearly every one of the `earlier` images has since arrived among the `later` ones."""
    since = {p: image for p, image in later.items() if p in earlier and image.arrived > earlier[p].arrived}
    return nearly_all_among(earlier, since) and not contradict(earlier, later)
