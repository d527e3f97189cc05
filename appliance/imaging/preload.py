"""Decodes compressed slices while the rest of their series is still on its way."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import time_ns

import numpy as np

from appliance.imaging.pixels import Decoder, Hounsfield, SliceError
from appliance.imaging.slices import Slice

#: 800 slices of 512 x 512. The oldest make room.
MAX_BYTES = 400 << 20
#: A file's change time is coarse, so a write just after a very recent one would not show in it.
SETTLED_NS = 20_000_000


def worth_preloading(image: Slice) -> bool:
    """Uncompressed pixels are read as fast as they are copied, and a tar's members only all together."""
    return image.pixels.whole and image.pixels.length is None and not image.pixels.source.is_in_tar


class Preloader:
    def __init__(self) -> None:
        self._kept: dict[Slice, tuple[int | None, Hounsfield]] = {}

    def preload(self, images: Iterable[Slice]) -> None:
        decoder = Decoder()

        def keep(image: Slice) -> None:
            changed_ns = _changed_ns(image)
            if changed_ns and abs(time_ns() - changed_ns) > SETTLED_NS:
                with suppress(SliceError):
                    self._kept[image] = changed_ns, decoder.decode(image)

        with ThreadPoolExecutor(thread_name_prefix="preload") as pool:
            list(pool.map(keep, images))
        size = sum(hu.nbytes for _, hu in self._kept.values())
        while size > MAX_BYTES:
            size -= self._kept.pop(next(iter(self._kept)))[1].nbytes

    def decoder(self) -> Decoder:
        """One that takes what was preloaded, unless its file has been touched since."""
        return _Preloaded(self._kept)


class _Preloaded(Decoder):
    def __init__(self, kept: dict[Slice, tuple[int | None, Hounsfield]]) -> None:
        super().__init__()
        self._kept = kept

    def decode(self, image: Slice, out: Hounsfield | None = None) -> Hounsfield:
        changed_ns, hu = self._kept.pop(image, (None, None))
        if hu is None or changed_ns != _changed_ns(image):
            return super().decode(image, out)
        return np.asarray(np.positive(hu, out=out))


def _changed_ns(image: Slice) -> int | None:
    try:
        return image.pixels.path.stat().st_ctime_ns
    except OSError:
        return None
