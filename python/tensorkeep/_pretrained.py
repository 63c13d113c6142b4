"""`from_pretrained`, with the weights straight from the store."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import tempfile
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from typing import Any

import torch
import transformers
from transformers.dynamic_module_utils import get_class_from_dynamic_module
from transformers.models.auto.auto_factory import _BaseAutoModelClass, _get_model_class

from ._arguments import Ref
from ._client import Client
from ._errors import InvalidRequestError, MismatchError, UnsupportedError
from ._structure import BLOB_NAME, Structure
from ._types import FileInfo, Manifest, Version

# Weights that the server only kept. A `.model` is a tokenizer's vocabulary.
_BULK = {".bin", ".ckpt", ".gguf", ".h5", ".msgpack", ".onnx", ".onnx_data", ".ot"}
_BULK |= {".pt", ".pth", ".safetensors", ".tflite"}
_CONFIGS = ("config.json", "generation_config.json")
_FOR_THE_MODEL = ("dtype", "torch_dtype", "quantization_config")

# These make transformers read the weights from files itself.
_NEED_A_FOLDER = ("gguf_file", "state_dict", "variant")


def _is_needed(file: FileInfo, subfolder: str, for_model: bool) -> bool:
    path = PurePosixPath(file.path)
    if path.suffix == ".py":
        return True
    if for_model:
        return path.parent == PurePosixPath(subfolder) and path.name in _CONFIGS
    return (
        path.is_relative_to(subfolder) and not file.format and path.suffix not in _BULK
    )


def _model_in(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """A checkpoint has the weights under "model", beside those of its optimizer."""
    model = state.get("model")
    return model if isinstance(model, Mapping) else state


def _weights_of(client: Client, manifest: Manifest, attach: bool) -> dict[str, Any]:
    version, weight_set = manifest.version, manifest.set
    if attach:
        state = _model_in(client.attach(version, set=weight_set, framework="torch"))
        return {k: v for k, v in state.items() if isinstance(v, torch.Tensor)}
    if BLOB_NAME not in manifest.blobs:
        return client.load(version, set=weight_set, framework="torch")
    document = client.get(version, BLOB_NAME, set=weight_set, framework="numpy")
    blobs = _model_in(Structure(document.tobytes()).outline())
    names = {
        key: name
        for key, name in blobs.items()
        if isinstance(name, str) and name in manifest.blobs
    }
    names = {key: manifest.ties.get(name, name) for key, name in names.items()}
    loaded = client.load(
        version, names=names.values(), set=weight_set, framework="torch"
    )
    return {key: loaded[name] for key, name in names.items()}


def _chosen_by(auto: Any, config: Any) -> tuple[Any, Any]:
    """The class that an Auto class picks, and its config. Itself, it needs a path."""
    if type(config) not in auto._model_mapping:
        raise InvalidRequestError(
            f"{auto.__name__} has no model for {type(config).__name__}; stored code "
            "needs trust_remote_code=True"
        )
    choose: Any = _get_model_class
    cls = choose(config, auto._model_mapping)
    if cls.config_class is not config.sub_configs.get("text_config"):
        return cls, config
    # It is the language model alone, of one that also sees or hears.
    text_config = config.get_text_config()
    if quantization := getattr(config, "quantization_config", None):
        text_config.quantization_config = quantization
    return cls, text_config


def _is_all_random(model: Any, missing: Collection[str]) -> bool:
    """Whether no parameter was loaded, for which transformers only logs a warning."""
    unreported = model._keys_to_ignore_on_load_missing or ()
    return all(
        name in missing or any(re.search(pattern, name) for pattern in unreported)
        for name, _ in model.named_parameters()
    )


def _no_weights(cls: Any, version: Version) -> MismatchError:
    return MismatchError(
        f"{version} has no weight of this {cls.__name__}, at its top or under "
        "'model'; for adapters or another layout, build the model and use load"
    )


def _build_model(
    cls: Any, folder: str, weights: dict[str, Any], kwargs: dict[str, Any]
) -> Any:
    """Given tensors, transformers takes no folder, so this reads the configs for it."""
    trusted = kwargs.get("trust_remote_code")
    if not isinstance(
        config := kwargs.pop("config", None), transformers.PreTrainedConfig
    ):
        # These are for the model, though a config would take them.
        own = {name: kwargs.pop(name) for name in _FOR_THE_MODEL if name in kwargs}
        kind = getattr(cls, "config_class", None) or transformers.AutoConfig
        config, kwargs = kind.from_pretrained(
            config or folder, return_unused_kwargs=True, **kwargs
        )
        kwargs |= own
    if "generation_config" not in kwargs and os.path.exists(f"{folder}/{_CONFIGS[1]}"):
        kwargs["generation_config"] = transformers.GenerationConfig.from_pretrained(
            folder
        )
    if trusted and (code := getattr(config, "auto_map", {}).get(cls.__name__)):
        cls = get_class_from_dynamic_module(code, folder)
    elif issubclass(cls, _BaseAutoModelClass):
        cls, config = _chosen_by(cls, config)
    kwargs |= {"trust_remote_code": trusted, "output_loading_info": True}
    return cls.from_pretrained(None, config=config, state_dict=weights, **kwargs)


def from_pretrained(
    cls: Any,
    ref: Ref,
    client: Client | None = None,
    attach: bool = False,
    **kwargs: Any,
) -> Any:
    """As `cls.from_pretrained`, for a model, tokenizer, processor or config class.

    A model keeps the tensors that were read, so memory holds one copy of them.

    Args:
        ref: A pushed folder, a state that was saved with its config.json, or a
            version that `Checkpoints` wrote.
        client: By default, one for $TENSORKEEP_SERVER.
        attach: Map the weights from a server on this host, as `Client.attach` does.
        kwargs: For transformers, such as `dtype`, `device_map` or `subfolder`.
    """
    for name in kwargs.keys() & _NEED_A_FOLDER:
        raise UnsupportedError(
            f"{name}= needs the files; pull them, or use the Hub's API"
        )
    if kwargs.pop("revision", None) is not None:
        raise UnsupportedError(
            "revision= is for the Hub; name the version in the ref, as in "
            "team/bert:prod or team/bert@7"
        )
    is_model = issubclass(cls, transformers.PreTrainedModel | _BaseAutoModelClass)
    subfolder = kwargs.pop("subfolder", "")
    with contextlib.ExitStack() as stack:
        client = client or stack.enter_context(Client())
        manifest = client.manifest(
            ref, set=subfolder if is_model and subfolder else None
        )
        paths = [f.path for f in manifest.files if _is_needed(f, subfolder, is_model)]
        if not paths:
            wanted = "config.json" if is_model else f"file for {cls.__name__}"
            raise InvalidRequestError(f"{manifest.version} has no {wanted}")
        root = stack.enter_context(tempfile.TemporaryDirectory(prefix="tensorkeep-"))
        client.pull(manifest.version, root, include=map(glob.escape, paths))
        folder = os.path.join(root, subfolder)
        if is_model:
            if not (weights := _weights_of(client, manifest, attach)):
                raise _no_weights(cls, manifest.version)
            wants_info = kwargs.pop("output_loading_info", False)
            model, info = _build_model(cls, folder, weights, kwargs)
            if _is_all_random(model, info["missing_keys"]):
                raise _no_weights(cls, manifest.version)
            built = (model, info) if wants_info else model
        else:
            built = cls.from_pretrained(folder, **kwargs)
    # The folder is gone, and PEFT would record it as an adapter's base.
    first = built[0] if isinstance(built, tuple) else built
    for named in (first, getattr(first, "config", first)):
        if named is not None and hasattr(named, "name_or_path"):
            named.name_or_path = manifest.version.model
    return built
