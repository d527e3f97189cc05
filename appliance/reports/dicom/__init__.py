"""Results as DICOM objects that join the source study."""
