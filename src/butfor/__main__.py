"""Run the command as `python -m butfor`."""

from butfor._core.cli.app import main

main()
