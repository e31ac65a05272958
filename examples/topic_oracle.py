"""An oracle for `fastrecover recover --show text`. A real one would prompt a language model."""

import json
import sys

TOPICS = {"invoice": "billing", "parcel": "delivery", "password": "account"}

for line in sys.stdin:
    request = json.loads(line)
    texts = [cells["text"] for cells in request["cells"]]
    labels = [next((TOPICS[w] for w in text.split() if w in TOPICS), None) for text in texts]
    print(json.dumps({"rows": request["rows"], "labels": labels}), flush=True)
