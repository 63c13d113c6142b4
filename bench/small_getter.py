"""Gets one small value 50 times a second, until it is killed.

Usage: small_getter.py HOST:PORT
"""

import sys
import time

import numpy as np

import tensorkeep

client = tensorkeep.Client(sys.argv[1])
client.put("bench/small", np.zeros(1024, np.float32))
print("getting", flush=True)
while True:
    client.get("bench/small")
    time.sleep(0.02)
