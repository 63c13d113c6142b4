"""The guide, as a reader would type it."""

import os
import sys

import numpy as np
import transformers

from harness import BIN
from hubs import HF, Hub
from manual import SHELL, Guide


def test_the_guide(hub, tmp_path):
    config = transformers.BertConfig(
        vocab_size=9, hidden_size=16, num_hidden_layers=1, num_attention_heads=1
    )
    model = transformers.BertModel(config)
    model.save_pretrained(tmp_path / "bert")
    weight = model.pooler.dense.weight.detach().numpy()
    hub.push("distilbert/distilgpt2", {"config.json": b"{}", "a.bin": b"left out"})

    with Hub(tmp_path / "server") as ours, Guide("private-hub") as guide:
        path = os.pathsep.join([str(BIN), str(HF.parent), os.environ["PATH"]])
        start = (
            "env",
            "-C",
            tmp_path,
            f"PATH={path}",
            f"TENSORKEEP_SERVER={ours.address}",
        )

        def shell(code):
            code = code.replace("http://127.0.0.1:7452", ours.hub_url)
            # Another server stands for the public Hub.
            code = code.replace("-u HF_ENDPOINT", f"HF_ENDPOINT={hub.hub_url}")
            ours.run(tmp_path / "home", *start, *SHELL, code)

        shell(guide.take("Point your tools at it"))
        shell(guide.take("Load and push"))
        script = guide.take("Load and push", "python")
        ours.run(tmp_path / "home", sys.executable, "-c", script)
        shell(guide.take("Read a part"))
        shell(guide.take("Import a model"))
        assert list(ours.pulled("team/gpt")) == ["config.json"]

    assert (np.load(tmp_path / "rows.npy") == weight[:8]).all()
    half = np.load(tmp_path / "pooler.dense.weight.npy")
    assert (half == weight.astype(np.float16)).all()
    saved = (tmp_path / "bert/config.json").read_bytes()
    assert (tmp_path / "config.json").read_bytes() == saved
