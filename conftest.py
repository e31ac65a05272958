"""Keep numba's cache honest under test, and make property tests repeatable."""

import hashlib
import os
from pathlib import Path

from hypothesis import settings

# The cache misses edits to a callee in another file and ignores compile flags, so key it on both.
_root = Path(__file__).parent
_key = hashlib.sha256(os.environ.get("NUMBA_BOUNDSCHECK", "").encode())
for _path in sorted(_root.glob("kernels/**/*.py")):
    _key.update(_path.read_bytes())
os.environ.setdefault("NUMBA_CACHE_DIR", str(_root / ".numba_cache" / _key.hexdigest()[:16]))

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
