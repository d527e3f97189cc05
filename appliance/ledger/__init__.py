"""The ledger: the schema, every line of SQL, typed states and the read models."""
