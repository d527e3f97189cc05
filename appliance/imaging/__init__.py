"""DICOM files to a volume in HU with its patient-space affine."""
