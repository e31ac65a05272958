"""Prints 5,000 made-up support tickets as JSON lines. Real embeddings would come from a model."""

import json

import numpy as np

rng = np.random.default_rng(0)
PARTS = [
    ["Hello, my", "Since Monday the", "I am sorry to say that our", "Once again the"],
    ["invoice", "parcel", "password"],
    ["has not arrived", "seems to be wrong", "was changed without notice", "cannot be found"],
]
vectors = {word: rng.normal(size=32) for part in PARTS for word in " ".join(part).split()}

for number in range(5000):
    text = " ".join(rng.choice(part) for part in PARTS)
    embedding = np.mean([vectors[word] for word in text.split()], axis=0) + rng.normal(0, 0.03, 32)
    print(json.dumps({"ticket": f"T{number}", "text": text, "embedding": embedding.tolist()}))
