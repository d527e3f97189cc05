"""Measures the ventricles and the pulmonary trunk, which show whether the right heart is strained."""
