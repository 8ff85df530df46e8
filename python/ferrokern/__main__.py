"""`python -m ferrokern`, the same as the `ferrokern` command."""

import sys

from ferrokern._cli import main

if __name__ == "__main__":
    sys.exit(main())
