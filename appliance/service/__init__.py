"""The daemon and its ledger."""
