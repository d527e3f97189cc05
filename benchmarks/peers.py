"""What Clotwatch is timed against: the first paper's network, and a pipeline of the usual libraries."""

import numpy as np
import SimpleITK
import torch
from scipy import ndimage

from export.designs import ANATOMY, DETECTOR, SLICINGS, slice_design
from export.onnx_export import import_network

# MONAI 1.6 marks networks that are not used here with a decorator that PyTorch has dropped.
vars(torch.jit).setdefault("interface", lambda marked: marked)
from monai.inferers import sliding_window_inference  # noqa: E402

#: Without bf16 in the processor, a careful user would not ask for it.
PRECISION = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def paper_network():
    """The 2.5D network of Cano-Espinosa et al. (2020) at full width, with random weights."""
    return slice_design(SLICINGS["unet-2.5d"], width=32).network().eval()


class PeerPipeline:
    """A model's own weights under SimpleITK, MONAI with channels last, and SciPy.

    It is written as a careful user would: batch norm is folded, the overlap is the model's own, and only the
    box around the lungs is searched. It has no scout, so the detector sees all of that box. It also leaves
    out the quality gate, the tree, the specialist and the heart.
    """

    def __init__(self, model):
        self.model = model
        self.networks = {
            design.name: design.for_inference(import_network(model, design)).to(
                PRECISION, memory_format=torch.channels_last_3d
            )
            for design in (ANATOMY, DETECTOR)
        }

    def __call__(self, folder):
        """A point in LPS for each candidate."""
        scan = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
        corners = [
            scan.TransformIndexToPhysicalPoint(i) for i in ((0, 0, 0), [n - 1 for n in scan.GetSize()])
        ]
        body, structures = self.segment("anatomy", scan, corners)
        islands, _ = ndimage.label(structures[:2].any(axis=0))
        sizes = np.bincount(islands.ravel())[1:]
        lungs = np.argwhere(np.isin(islands, 1 + np.flatnonzero(sizes > sizes.max() / 10)))
        corners = [body.TransformIndexToPhysicalPoint(i[::-1].tolist()) for i in (lungs.min(0), lungs.max(0))]
        chest, (clot, *_) = self.segment("detector", scan, corners)
        parts, _ = ndimage.label(ndimage.grey_closing(clot.view(np.uint8), (5, 3, 3)), np.ones((3, 3, 3)))
        points = []
        for part, box in enumerate(ndimage.find_objects(parts), 1):
            depth = ndimage.distance_transform_edt(np.pad(parts[box] == part, 1))
            index = np.add(ndimage.maximum_position(depth), [axis.start - 1 for axis in box])
            points.append(chest.TransformIndexToPhysicalPoint(index[::-1].tolist()))
        return points

    def segment(self, name, scan, corners):
        spec = self.model.spec(name)
        image = SimpleITK.Resample(
            scan,
            size=(np.ptp(corners, axis=0) // spec.spacing_mm + 1).astype(int).tolist(),
            outputOrigin=np.min(corners, axis=0).tolist(),
            outputSpacing=[spec.spacing_mm] * 3,
            defaultPixelValue=-1024,
            outputPixelType=SimpleITK.sitkFloat32,
        )
        hu = torch.from_numpy(SimpleITK.GetArrayFromImage(image))
        windows = torch.stack([((hu - low) / (high - low)).clamp_(0, 1) for low, high in spec.windows_hu])

        def network(tile):
            return self.networks[name](tile.to(PRECISION, memory_format=torch.channels_last_3d)).float()

        overlap = [spec.overlap / side for side in spec.tile_zyx]
        with torch.inference_mode():
            probability = sliding_window_inference(
                windows[None], spec.tile_zyx, 1, network, overlap, "gaussian"
            )
        return image, (probability[0] >= spec.threshold).numpy()
