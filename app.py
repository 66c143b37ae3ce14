"""Serves the page. Takes the flags of `specdec app`."""

import sys

from specdec.cli import main

if __name__ == "__main__":
    main(["app", *sys.argv[1:]])
