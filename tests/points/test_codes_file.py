import numpy as np
import pytest

import fastrecover as fr
from oracles import X, y


def test_out_replaces_our_own_codes_and_no_other_array(tmp_path):
    path = tmp_path / "codes.npy"
    for seed in (0, 1):
        result = fr.recover(X, y.take, fr.HullMargin(0.5), seed=seed, out=path)
        assert (np.load(path) == result.codes).all()
    assert (np.load(path, mmap_mode="r") == result.codes).all()
    np.save(path, y.astype(np.int32))
    with pytest.raises(ValueError, match="other than codes"):
        fr.recover(X, y.take, fr.HullMargin(0.5), out=path)
    assert (np.load(path) == y).all()
