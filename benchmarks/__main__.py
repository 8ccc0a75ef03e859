"""`python -m benchmarks` prints the table of ratios. Further arguments go to pytest."""

import sys
from pathlib import Path

import pytest

here = str(Path(__file__).parent)
sys.exit(
    pytest.main([here, "-q", "-rfE", "--benchmark-quiet", "--ignore", __file__, *sys.argv[1:]])
)
