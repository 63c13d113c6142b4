"""Usage: torchscript_files.py FOLDER. Needs a torch that still has torch.jit.

Prints the state dict that it loads from each file, described.
"""

import json
import sys
from pathlib import Path

import torch
from arrays import described

folder = Path(sys.argv[1])
shared = torch.nn.Linear(4, 4)
net = torch.nn.Sequential(shared, torch.nn.BatchNorm1d(4), torch.nn.Sequential(shared))
modules = {
    "script.pt": torch.jit.script(net.eval()),
    "trace.pt": torch.jit.trace(net, torch.ones(2, 4)),
    "lstm.pt": torch.jit.script(torch.nn.LSTM(3, 4, 2)),
}
sets = {}
for path, module in modules.items():
    module.save(str(folder / path))
    state = torch.jit.load(str(folder / path)).state_dict()
    sets[path] = {name: described(tensor) for name, tensor in state.items()}
print(json.dumps(sets))
