"""Run as `libraries.py NAMESPACE FOLDER`, with HF_ENDPOINT set.

Each library pushes a small model, and loads it back by a tag.
"""

import sys
from pathlib import Path

import diffusers
import huggingface_hub
import peft
import safetensors.torch
import sentence_transformers
import tokenizers
import torch
import transformers

NAMESPACE, FOLDER = sys.argv[1], Path(sys.argv[2])


def tag_and_spoil(repo):
    huggingface_hub.create_tag(repo, tag="v1")
    weights = [f for f in huggingface_hub.list_repo_files(repo) if "safetensors" in f]
    deletions = list(map(huggingface_hub.CommitOperationDelete, weights))
    huggingface_hub.create_commit(repo, deletions, commit_message="Delete the weights")


def assert_equal(actual, expected):
    torch.testing.assert_close(
        actual.state_dict(), expected.state_dict(), rtol=0, atol=0
    )


def small_bert():
    config = transformers.BertConfig(
        vocab_size=9000,
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=4096,
    )
    vocabulary = {"[UNK]": 0, "[PAD]": 1, "whole": 2}
    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel(vocabulary, unk_token="[UNK]")
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="[PAD]"
    )
    return transformers.BertModel(config), tokenizer


def try_transformers(repo):
    model, tokenizer = small_bert()
    model.push_to_hub(repo, max_shard_size="2500KB")
    tokenizer.push_to_hub(repo)
    safetensors.torch.save_model(model, FOLDER / "bert.safetensors")
    huggingface_hub.create_tag(repo, tag="v1")
    assert_equal(transformers.AutoModel.from_pretrained(repo, revision="v1"), model)
    assert transformers.AutoTokenizer.from_pretrained(repo, revision="v1")(
        "whole"
    ).input_ids == [2]


def try_peft(repo, base):
    config = peft.LoraConfig(r=2, target_modules=["query"], init_lora_weights=False)
    tuned = peft.get_peft_model(transformers.AutoModel.from_pretrained(base), config)
    tuned.push_to_hub(repo)
    tag_and_spoil(repo)
    fresh = transformers.AutoModel.from_pretrained(base)
    assert_equal(peft.PeftModel.from_pretrained(fresh, repo, revision="v1"), tuned)


def try_sentence_transformers(repo, base):
    model = sentence_transformers.SentenceTransformer(base, device="cpu")
    model.save(str(FOLDER / "sentences"), create_model_card=False)
    huggingface_hub.upload_folder(repo_id=repo, folder_path=FOLDER / "sentences")
    tag_and_spoil(repo)
    again = sentence_transformers.SentenceTransformer(repo, revision="v1", device="cpu")
    assert (again.encode("whole") == model.encode("whole")).all()


def try_diffusers(repo):
    unet = diffusers.UNet2DModel(
        sample_size=4,
        down_block_types=("DownBlock2D",),
        up_block_types=("UpBlock2D",),
        block_out_channels=(64,),
        layers_per_block=1,
    )
    diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler()).push_to_hub(repo)
    tag_and_spoil(repo)
    assert_equal(
        diffusers.DiffusionPipeline.from_pretrained(repo, revision="v1").unet, unet
    )


try_transformers(f"{NAMESPACE}/bert")
try_peft(f"{NAMESPACE}/adapter", f"{NAMESPACE}/bert")
try_sentence_transformers(f"{NAMESPACE}/sentences", f"{NAMESPACE}/bert")
try_diffusers(f"{NAMESPACE}/pipeline")
