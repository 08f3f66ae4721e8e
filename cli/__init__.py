"""The `dinsio` command: arguments, progress and the order of steps."""
