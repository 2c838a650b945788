"""Runs the `w2v` command as `python -m w2v.cli`."""

import sys

from w2v.cli import main

sys.exit(main())
