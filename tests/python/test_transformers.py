"""transformers' Trainer and `from_pretrained`, over the store."""

import json
import os
import subprocess
import sys

import peft
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

import tensorkeep
from kills import run_until_killed
from manual import Guide
from support import ENV, PATIENCE_SECONDS, assert_same, python
from tensorkeep.transformers import Checkpoints, from_pretrained

TOKENS = torch.arange(48).reshape(12, 4)
DATA = [{"input_ids": row, "labels": row} for row in TOKENS]
TO_BEST = {"eval_strategy": "steps", "eval_steps": 2, "load_best_model_at_end": True}
# The loss falls, so the first checkpoint is then the best.
TO_FIRST = TO_BEST | {"metric_for_best_model": "loss", "greater_is_better": True}


def gpt():
    transformers.set_seed(0)
    config = transformers.GPT2Config(vocab_size=64, n_embd=16, n_layer=1, n_head=2)
    return transformers.GPT2LMHeadModel(config)


def lora():
    return peft.get_peft_model(
        gpt(), peft.LoraConfig(task_type="CAUSAL_LM", fan_in_fan_out=True)
    )


def tokenizer():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "a": 1}, "?"))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="?")


def logits(model):
    with torch.no_grad():
        return model.eval()(TOKENS).logits


def trainer_of(model, folder, callbacks=None, **more):
    options = {"max_steps": 8, "save_steps": 2, "per_device_train_batch_size": 2}
    options |= {"learning_rate": 0.01, "disable_tqdm": True} | more
    arguments = transformers.TrainingArguments(folder, **options)
    return transformers.Trainer(
        model, arguments, train_dataset=DATA, eval_dataset=DATA, callbacks=callbacks
    )


def test_a_killed_run_ends_as_an_unbroken_one(default_client, tmp_path):
    with Guide("transformers") as guide:
        program = guide.take("Train", "python")
        run_until_killed(program)
        assert default_client.manifest("team/run").metadata["step"] in ("10", "20")
        resumed = python(program)["trainer"].model
        loaded = python(guide.take("Load a model", "python"))
        python(guide.take("Export a model", "python"))
    assert len(default_client.versions("team/run")) == 3
    assert float(default_client.manifest("team/run").metadata["loss"]) > 0
    assert list((tmp_path / "out").iterdir()) == []

    plain = program.partition("store =")[0] + "trainer.train()"
    unbroken = python(plain)["trainer"].model
    exported = AutoModelForCausalLM.from_pretrained("exported")
    for model in (resumed, loaded["model"], loaded["shared"], exported):
        assert_same(dict(model.state_dict()), dict(unbroken.state_dict()))


@pytest.mark.parametrize("make", [gpt, lora])
def test_a_run_with_evaluations_resumes_and_ends_on_its_best(
    client, ref, tmp_path, make
):
    def run(folder, resumed=None, **stored):
        # The loss falls, so the first checkpoint is the best.
        choice = {"metric_for_best_model": "loss", "greater_is_better": True}
        steps = {"eval_strategy": "steps", "eval_steps": 2, "save_total_limit": 2}
        stopping = transformers.EarlyStoppingCallback(3)
        trainer = trainer_of(
            make(),
            tmp_path / folder,
            [stopping],
            max_steps=12,
            load_best_model_at_end=True,
            restore_callback_states_from_checkpoint=True,
            **choice,
            **steps,
        )
        store = stored and Checkpoints(trainer, **stored)
        trainer.train(resume_from_checkpoint=resumed and store.resume(resumed))
        return trainer.state.global_step, dict(trainer.model.state_dict())

    expected = run("plain")
    assert expected[0] == 8
    assert_same(run("first", model=ref, client=client), expected)
    assert [v.number for v in client.versions(ref)] == [4, 3, 1]
    assert client.manifest(f"{ref}:best").metadata["step"] == "2"
    last = client.load(ref)
    assert_same(run("second", f"{ref}@3", model=ref, client=client), expected)
    for state in (last, again := client.load(ref)):
        del state["trainer"]
    assert_same(again, last)


def train(client, ref, folder, resumed=None, make=gpt, **options):
    trainer = trainer_of(make(), folder, **options)
    store = Checkpoints(trainer, ref, client=client)
    trainer.train(resume_from_checkpoint=resumed and store.resume(resumed))
    return dict(trainer.model.state_dict())


def numbers_in(client, ref):
    return [version.number for version in client.versions(ref)]


def test_an_earlier_version_ends_on_the_best_that_it_knew(client, ref, tmp_path):
    train(client, ref, tmp_path, **TO_BEST)
    assert client.tags(ref) == {"best": 4}
    first = dict(client.load(f"{ref}@1")["model"])

    # Nothing is better than the first now, and it must outlast the limit.
    ended = train(client, ref, tmp_path, f"{ref}@1", save_total_limit=1, **TO_FIRST)
    assert_same(ended, first)
    assert (client.tags(ref), len(numbers_in(client, ref))) == ({"best": 1}, 2)


def test_a_run_takes_its_best_along_to_another_model(client, ref, tmp_path):
    best, other = train(client, ref, tmp_path, max_steps=4, **TO_FIRST), f"{ref}2"
    assert_same(train(client, other, tmp_path, ref, **TO_FIRST), best)
    client.delete(f"{ref}@1", force=True)
    assert_same(train(client, other, tmp_path, other, max_steps=10, **TO_FIRST), best)
    with pytest.raises(tensorkeep.NotFoundError, match="best checkpoint"):
        train(client, other, tmp_path, ref, **TO_FIRST)


def test_the_limit_holds_while_the_metric_improves(client, ref, namespace, tmp_path):
    def run():
        train(client, ref, tmp_path, save_total_limit=2, **TO_BEST)
        return numbers_in(client, ref)

    assert (run(), client.tags(ref)) == ([4, 3], {"best": 4})
    client.pin(f"{ref}@3")
    client.tag(f"{ref}@4", "prod")
    assert run() == [8, 7, 4, 3]
    client.tag(f"{ref}@7", "prod")
    client.set_retention(f"{namespace}/", keep_last=3)
    assert run() == [12, 11, 10, 7, 4, 3]


def test_a_pulled_checkpoint_is_not_taken_for_a_model(client, ref, tmp_path):
    train(client, ref, tmp_path, max_steps=2)
    client.pull(ref, tmp_path / "pulled")
    assert (tmp_path / "pulled/checkpoint.safetensors").exists()
    with pytest.raises(OSError, match=r"model\.safetensors"):
        AutoModelForCausalLM.from_pretrained(tmp_path / "pulled")


@pytest.mark.parametrize("attach", [False, True])
def test_a_model_is_not_built_from_none_of_its_weights(client, ref, tmp_path, attach):
    model = gpt()
    files = {"config.json": model.config.to_json_string()}
    train(client, ref, tmp_path, make=lora, max_steps=2)
    client.save(ref, {"state_dict": model.state_dict(), "step": 1}, files=files)
    client.save(ref, model.state_dict(prefix="net.inner."), files=files)
    for version in client.versions(ref):
        with pytest.raises(tensorkeep.MismatchError, match="no weight of this"):
            from_pretrained(AutoModelForCausalLM, version, client, attach)
    with pytest.raises(tensorkeep.UnsupportedError, match="in the ref"):
        from_pretrained(AutoModelForCausalLM, ref, client, attach, revision="prod")


TWO_RANKS = """
import os, sys, torch, tensorkeep
from test_transformers import TO_BEST, Checkpoints, gpt, trainer_of

address, ref, folder = sys.argv[1:]
rank = int(os.environ["RANK"])
torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", None, 2, rank)
ends = []
for resumed in (None, f"{ref}@2"):
    trainer = trainer_of(gpt(), folder, use_cpu=True, ddp_backend="gloo", **TO_BEST)
    torch.manual_seed(rank)
    store = Checkpoints(trainer, ref, client=tensorkeep.Client(address))
    trainer.train(resume_from_checkpoint=resumed and store.resume(resumed))
    trainer.accelerator.wait_for_everyone()
    ends.append(trainer.model.lm_head.weight)
assert torch.equal(*ends)
"""


def test_two_ranks_save_once_and_resume(client, ref, tmp_path):
    command = [sys.executable, "-c", TWO_RANKS, client.address, ref, tmp_path]
    shared = ENV | {
        "WORLD_SIZE": "2",
        "GLOO_SOCKET_IFNAME": "lo",
        "MASTER_ADDR": "127.0.0.1",
    }
    shared["PYTHONPATH"] = os.pathsep.join(sys.path)
    ranks = [
        subprocess.Popen(command, env=shared | {"RANK": n, "LOCAL_RANK": n})
        for n in "01"
    ]
    try:
        assert [rank.wait(5 * PATIENCE_SECONDS) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    assert len(client.versions(ref)) == 4 + 2
    assert len(client.load(ref)["rng"]) == 2


def test_what_is_not_a_checkpoint_is_refused(client, ref, tmp_path):
    trainer = trainer_of(gpt(), tmp_path)
    with pytest.raises(tensorkeep.InvalidNameError):
        Checkpoints(trainer, f"{ref}:latest", client=client)
    store = Checkpoints(trainer, ref, client=client)
    assert store.resume() is None
    with pytest.raises(tensorkeep.NotFoundError):
        store.resume(f"{ref}@1")
    client.save(ref, gpt())
    with pytest.raises(tensorkeep.InvalidRequestError, match="not a Trainer's"):
        store.resume()
    with pytest.raises(tensorkeep.InvalidRequestError, match=r"no config\.json"):
        from_pretrained(AutoModelForCausalLM, ref, client)


@pytest.mark.parametrize("attach", [False, True])
@pytest.mark.parametrize("cls", [AutoModelForCausalLM, transformers.GPT2LMHeadModel])
def test_a_model_of_the_hubs_shape_is_built_on_the_read_tensors(
    client, ref, tmp_path, monkeypatch, cls, attach
):
    model = gpt()
    model.generation_config.max_length = 7
    for part in (model, tokenizer()):
        part.save_pretrained(tmp_path)
    # As openai-community/gpt2 has them: no prefix, no tied name, and an old buffer.
    weights = dict(model.transformer.state_dict()) | {"h.0.attn.bias": torch.ones(1)}
    safetensors.torch.save_file(weights, tmp_path / "model.safetensors")
    client.push(tmp_path, ref)

    read = {}
    method = getattr(client, name := "attach" if attach else "load")
    monkeypatch.setattr(
        client, name, lambda *a, **k: read.update(method(*a, **k)) or read
    )
    built = from_pretrained(cls, ref, client, attach)
    assert_same(logits(built), logits(model))
    assert {p.data_ptr() for p in built.parameters()} <= {
        t.data_ptr() for t in read.values()
    }
    assert (built.generation_config.max_length, built.config.name_or_path) == (7, ref)
    assert from_pretrained(AutoTokenizer, ref, client)("a").input_ids == [1]


def test_arguments_reach_transformers(client, ref, tmp_path):
    gpt().save_pretrained(tmp_path / "text", max_shard_size="20KB")
    client.push(tmp_path, ref)
    options = {
        "dtype": torch.bfloat16,
        "num_labels": 3,
        "subfolder": "text",
        "output_loading_info": True,
    }
    model, info = from_pretrained(
        transformers.AutoModelForSequenceClassification, ref, client, **options
    )
    assert (model.dtype, model.score.out_features) == (torch.bfloat16, 3)
    assert set(info["missing_keys"]) == {"score.weight"}


def test_stored_code_runs_only_if_it_is_trusted(client, ref, tmp_path, monkeypatch):
    monkeypatch.setattr(
        transformers.dynamic_module_utils, "HF_MODULES_CACHE", tmp_path / "cache"
    )
    gpt().save_pretrained(folder := tmp_path / "model")
    (folder / "own.py").write_text(
        "import transformers\nclass Own(transformers.GPT2LMHeadModel): pass\n"
    )
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoModelForCausalLM": "own.Own"}
    (folder / "config.json").write_text(json.dumps(config))
    client.push(folder, ref)
    for trusted, name in [(None, "GPT2LMHeadModel"), (True, "Own")]:
        model = from_pretrained(
            AutoModelForCausalLM, ref, client, trust_remote_code=trusted
        )
        assert type(model).__name__ == name


@pytest.mark.models
def test_a_model_of_the_real_hub(client, ref):
    name = "distilbert/distilgpt2"
    kept = ["*.bin", "*.h5", "*.ot", "*.msgpack", "*.tflite", "coreml*", "*.mlmodel"]
    client.push(f"hf://{name}", ref, exclude=kept)
    expected = logits(AutoModelForCausalLM.from_pretrained(name))
    for attach in (False, True):
        torch.testing.assert_close(
            logits(from_pretrained(AutoModelForCausalLM, ref, client, attach)), expected
        )
    assert from_pretrained(AutoTokenizer, ref, client)("Hello").input_ids == [15496]


def test_a_saved_state_is_pulled_as_save_pretrained_writes_it(client, ref, tmp_path):
    model = gpt().eval()
    model.save_pretrained(tmp_path / "theirs")
    client.save(ref, model, files={"config.json": tmp_path / "theirs/config.json"})
    client.pull(ref, tmp_path / "ours")
    ours, theirs = (
        safetensors.torch.load_file(tmp_path / name / "model.safetensors")
        for name in ("ours", "theirs")
    )
    assert ours.keys() == theirs.keys()
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "ours")
    assert_same(loaded(TOKENS).logits, model(TOKENS).logits)


def test_an_adapter_saved_with_its_config_loads_in_peft(client, ref, tmp_path):
    tuned = lora().eval()
    for name, weight in tuned.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight)
    tuned.peft_config["default"].save_pretrained(tmp_path)
    files = {"adapter_config.json": tmp_path / "adapter_config.json"}
    client.save(ref, peft.get_peft_model_state_dict(tuned), files=files)
    client.pull(ref, tmp_path / "out")
    loaded = peft.PeftModel.from_pretrained(gpt(), tmp_path / "out")
    assert_same(loaded(TOKENS).logits, tuned(TOKENS).logits)


def test_the_weights_file_can_be_named(client, ref, tmp_path):
    state, name = {"w": torch.ones(1)}, "diffusion_pytorch_model.fp16.safetensors"
    client.save(ref, state, weights_file=name)
    assert [file.path for file in client.pull(ref, tmp_path).files] == [name]
    for bad in "model.bin", "unet/model.safetensors", "x" * 200 + ".safetensors":
        with pytest.raises(tensorkeep.InvalidNameError, match="weights_file"):
            client.save(ref, state, weights_file=bad)
    with pytest.raises(tensorkeep.InvalidNameError, match="would hide"):
        client.save(ref, state, weights_file=name, files={name: b""})
