"""Serves the page. Takes the flags of `specdec app`."""

import sys

from specdec.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "app")
    main()
