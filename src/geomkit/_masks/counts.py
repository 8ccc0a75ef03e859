"""SWEEP: forwards to the flat modules."""
# ruff: noqa
# mypy: ignore-errors

from geomkit._runs import read_counts, unpack_dict, write_counts  # SWEEP
read, unpack, write_one = read_counts, unpack_dict, write_counts  # SWEEP
