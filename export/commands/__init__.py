"""The commands of `clotwatch-model`. Each imports its heavy libraries only when it runs."""
