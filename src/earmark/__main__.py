"""The command line, as `python -m earmark`."""

from earmark.cli.main import main

main()
