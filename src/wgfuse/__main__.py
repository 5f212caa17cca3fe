"""`python -m wgfuse`."""

from wgfuse.cli.app import main

main()
