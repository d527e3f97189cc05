"""Whether this machine is fit for service."""
