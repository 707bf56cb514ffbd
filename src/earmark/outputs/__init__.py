"""Every file that a command writes: its format, and the rules for replacing it."""
