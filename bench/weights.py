"""What `compression` and `history` need torch for: weights, training, and the peers.

python weights.py fetch MODEL FILE                 its safetensors, and bare elements
python weights.py text MODEL FOLDER COUNT RATE     bfloat16 checkpoints of its weights
python weights.py images MODEL FOLDER COUNT RATE   float32 ones, with Adam's state
python weights.py zipnn|zstd DTYPE FILE...         size and speed, on one thread
"""

import importlib
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

STEPS_APART = 5
TOKENS_A_STEP = 128


def write_elements(path: Path) -> None:
    data = path.read_bytes()
    path.with_suffix(".raw").write_bytes(data[8 + int.from_bytes(data[:8], "little") :])


def fetch(model: str, path: Path) -> None:
    hub = importlib.import_module("huggingface_hub")
    shutil.copyfile(hub.hf_hub_download(model, "model.safetensors"), path)
    write_elements(path)


def train(
    network: Any, rate: float, count: int, loss: Callable[[], Any]
) -> Iterator[tuple[int, Any]]:
    """Trains every weight. Yields each checkpoint's number, with the optimizer."""
    torch = importlib.import_module("torch")
    optimizer = torch.optim.AdamW(network.train().parameters(), lr=rate, fused=True)
    torch.manual_seed(1)
    for number in range(count):
        for _ in range(STEPS_APART):
            loss().backward()
            optimizer.step()
            optimizer.zero_grad()
        yield number, optimizer


def save(state: dict[str, Any], folder: Path, number: int) -> None:
    path = folder / f"{number:02}" / "model.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    importlib.import_module("safetensors.torch").save_file(
        state, path, {"format": "pt"}
    )


def on_text(model: str, folder: Path, count: int, rate: float) -> None:
    """In float32, on this project's manual."""
    torch = importlib.import_module("torch")
    transformers = importlib.import_module("transformers")
    network = transformers.AutoModelForCausalLM.from_pretrained(model).float()
    pages = sorted(Path(__file__).parents[1].glob("docs/**/*.md"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    tokens = torch.tensor(tokenizer("".join(map(Path.read_text, pages))).input_ids)

    def loss() -> Any:
        start = int(torch.randint(len(tokens) - TOKENS_A_STEP, ()))
        batch = tokens[None, start : start + TOKENS_A_STEP]
        return network(batch, labels=batch).loss

    for number, _ in train(network, rate, count, loss):
        state = {k: v.detach().bfloat16() for k, v in network.named_parameters()}
        save(state, folder, number)


def on_images(model: str, folder: Path, count: int, rate: float) -> None:
    """The images and their labels are random."""
    torch = importlib.import_module("torch")
    transformers = importlib.import_module("transformers")
    network = transformers.AutoModelForImageClassification.from_pretrained(model)

    def loss() -> Any:
        return network(
            torch.randn(4, 3, 128, 128), labels=torch.randint(1000, [4])
        ).loss

    for number, optimizer in train(network, rate, count, loss):
        state = dict(network.state_dict())
        for name, weight in network.named_parameters():
            for moment in "exp_avg", "exp_avg_sq":
                state[f"optimizer.{name}.{moment}"] = optimizer.state[weight][moment]
        save(state, folder, number)


Coder = Callable[[Any], Any]


def zipnn(dtype: str) -> tuple[Coder, Coder]:
    # Its import wants TorchScript, which torch has dropped, for its lossy mode.
    jit = importlib.import_module("torch.jit")
    vars(jit).setdefault("script", lambda function: function)
    coder = importlib.import_module("zipnn").ZipNN(
        input_format="byte", bytearray_dtype=dtype, threads=1
    )
    return coder.compress, coder.decompress


def zstd(_dtype: str) -> tuple[Coder, Coder]:
    library = importlib.import_module("zstandard")
    return library.ZstdCompressor(1).compress, library.ZstdDecompressor().decompress


def measure(peer: str, dtype: str, paths: list[Path]) -> None:
    compress, decompress = {"zipnn": zipnn, "zstd": zstd}[peer](dtype)
    size, coded_size, encoding, decoding = 0, 0, 0.0, 0.0
    for path in paths:
        data = path.read_bytes()
        scratch = bytearray(data)  # ZipNN reorders its input in place.
        start = time.perf_counter()
        coded = compress(scratch)
        middle = time.perf_counter()
        back = decompress(coded)
        encoding += middle - start
        decoding += time.perf_counter() - middle
        if bytes(back) != data:
            raise RuntimeError(f"{peer} did not give the bytes back")
        size, coded_size = size + len(data), coded_size + len(coded)
    print(f"{peer}-size {100 * coded_size / size}")
    print(f"{peer}-encode {size / encoding / 1e9}")
    print(f"{peer}-decode {size / decoding / 1e9}")


if __name__ == "__main__":
    job, subject, *rest = sys.argv[1:]
    if job == "fetch":
        fetch(subject, Path(rest[0]))
    elif job in ("text", "images"):
        run = on_text if job == "text" else on_images
        run(subject, Path(rest[0]), int(rest[1]), float(rest[2]))
    else:
        # The last round counts: the others have touched its memory.
        for _ in range(3 if len(rest) == 1 else 1):
            measure(job, subject, [Path(path) for path in rest])
