"""The pulmonary arteries as a tree that is rooted at the trunk."""
