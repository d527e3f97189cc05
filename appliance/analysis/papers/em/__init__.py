"""Zhou et al. (2005): vessels by expectation-maximisation, and filling defects in them by rules."""
