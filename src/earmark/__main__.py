"""The command line, as `python -m earmark`."""

from earmark.cli.start import main

main()
