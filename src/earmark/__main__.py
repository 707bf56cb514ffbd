"""The command line, as `python -m earmark`."""

from earmark.cli.entry_point import main

main()
