"""The detectors of the two papers that Clotwatch is compared with."""
