"""Compare a result of geomkit's with supervision's, by value, shape and dtype."""

from dataclasses import fields, is_dataclass

import numpy as np
import pytest

from tests.support.dtypes import widened


def assert_same(ours, theirs):
    if isinstance(theirs, Exception) or isinstance(ours, Exception):
        assert type(ours) is type(theirs), (ours, theirs)
    elif is_dataclass(theirs):
        for field in fields(theirs):
            assert_same(getattr(ours, field.name), getattr(theirs, field.name))
    elif isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        assert_same([ours[key] for key in theirs], list(theirs.values()))
    elif isinstance(theirs, list | tuple):
        assert type(ours) is type(theirs) and len(ours) == len(theirs)
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other)
    elif hasattr(theirs, "to_dense"):
        assert_same(ours.to_dense(), theirs.to_dense())
    elif isinstance(theirs, np.ndarray):
        assert (ours.shape, widened(ours.dtype)) == (theirs.shape, widened(theirs.dtype))
        if theirs.dtype.kind == "f":  # supervision works in float32
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=2e-5)
        else:
            assert (ours == theirs).all()
    else:
        assert isinstance(
            ours, type(theirs.item() if isinstance(theirs, np.generic) else theirs) | type(theirs)
        )
        assert ours == pytest.approx(theirs)
