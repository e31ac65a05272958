"""An oracle for `fastrecover recover --command`. A real one would run a model or a lab test."""

import json
import sys

for line in sys.stdin:
    points = json.loads(line)["points"]
    labels = ["left" if x < 0 else "right" for x, *_ in points]
    print(json.dumps({"labels": labels}), flush=True)
