"""`python -m specdec`."""

from .cli import main

main()
