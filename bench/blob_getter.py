"""Times gets of random tensors from the three versions of a model, in turn.

Usage: blob_getter.py HOST:PORT NAME TENSORS ROUNDS
"""

import random
import sys
import time
from statistics import median

import tensorkeep

address, name, tensors, rounds = sys.argv[1:]
client = tensorkeep.Client(address)
samples: dict[int, list[float]] = {1: [], 2: [], 3: []}
for _ in range(int(rounds)):
    for number, seconds in samples.items():
        blob = f"model.layers.{random.randrange(int(tensors))}.weight"
        start = time.perf_counter()
        client.get(f"bench/{name}@{number}", blob)
        seconds.append(time.perf_counter() - start)
print(name, max(map(median, samples.values())) * 1e6)
