"""`orray hsmm` for `ray job submit -- python jobs/hsmm.py`."""

import sys

from orray.cli import main

main(["hsmm", *sys.argv[1:]])
