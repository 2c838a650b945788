"""Time and score w2v beside gensim and fastText: `python workflows/benchmark.py [overrides of a run]`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1]))  # benchmarks/ is in the checkout, and is never installed
    from benchmarks.command import main

    main()
