"""Which of a sender's presentation contexts are accepted, and in which transfer syntax."""

from collections.abc import Sequence

from pydicom import uid
from pynetdicom.presentation import PresentationContext, build_context
from pynetdicom.service_class import ServiceClass, StorageServiceClass, VerificationServiceClass
from pynetdicom.sop_class import uid_to_service_class

LOSSLESS = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.RLELossless,
)
#: Taken only from a context that offers nothing else, as its sender may hold no other copy.
LOSSY = (uid.JPEG2000, uid.HTJ2K, uid.JPEGLSNearLossless, uid.JPEGExtended12Bit, uid.JPEGBaseline8Bit)
CT_CLASSES = {uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage}


def acceptable(proposed: Sequence[PresentationContext]) -> list[PresentationContext]:
    """For each class, the readable syntaxes that were offered: lossless first, then in the sender's order."""
    offers: dict[uid.UID, list[uid.UID]] = {}
    for context in proposed:
        sop_class = context.abstract_syntax
        if sop_class and (
            is_storage(sop_class) or uid_to_service_class(sop_class) is VerificationServiceClass
        ):
            for syntax in context.transfer_syntax:
                if syntax in LOSSLESS + LOSSY:
                    offers.setdefault(sop_class, []).append(syntax)
    return [
        build_context(sop_class, sorted(syntaxes, key=lambda syntax: syntax in LOSSY))
        for sop_class, syntaxes in offers.items()
    ]


def is_storage(sop_class: str) -> bool:
    """A private or unknown class counts too, so that a vendor's own objects do not stop a whole study."""
    service = uid_to_service_class(sop_class)
    return service is ServiceClass or issubclass(service, StorageServiceClass)
