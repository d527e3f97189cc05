"""Results, findings, identities and the study policy. Nothing here does I/O or imports numerics."""
