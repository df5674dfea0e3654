"""`python -m microtape`, which is the same as the `microtape` command."""

import sys

from microtape.cli import main

if __name__ == "__main__":
    sys.exit(main())
