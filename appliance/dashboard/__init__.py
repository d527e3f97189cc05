"""The technician's screen. It reads the ledger, and asks the daemon for any change."""
