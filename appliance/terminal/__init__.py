"""What `clotwatch` and `clotwatch-model` share: exit codes, plain output and progress bars."""
