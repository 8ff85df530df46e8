"""`python -m ferrokern`, the same as the `ferrokern` command."""

import sys

from ferrokern._cli import main

sys.exit(main())
