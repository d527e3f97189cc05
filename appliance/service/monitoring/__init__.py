"""Tells people and monitoring systems whether the service is well."""
