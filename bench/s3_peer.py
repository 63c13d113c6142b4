"""What users do with a safetensors file and S3. The variables say where that is.

python s3_peer.py upload FILE BUCKET THREADS   with boto3's multipart upload
python s3_peer.py stream FILE BUCKET           with Run:ai Model Streamer
"""

import importlib
import sys
import time
from pathlib import Path

PART_BYTES = 32 << 20


def upload(path: Path, bucket: str, threads: int) -> float:
    client = importlib.import_module("boto3").client("s3")
    config = importlib.import_module("boto3.s3.transfer").TransferConfig(
        multipart_chunksize=PART_BYTES, max_concurrency=threads
    )
    client.head_bucket(Bucket=bucket)
    start = time.perf_counter()
    client.upload_file(str(path), bucket, path.name, Config=config)
    return time.perf_counter() - start


def stream(path: Path, bucket: str) -> float:
    """Into tensors that are there already, as a model's are."""
    torch = importlib.import_module("torch")
    saved = importlib.import_module("safetensors.torch").load_file(path)
    target = {name: torch.ones_like(tensor) for name, tensor in saved.items()}
    library = importlib.import_module("runai_model_streamer")
    with library.SafetensorsStreamer() as streamer:
        start = time.perf_counter()
        streamer.stream_file(f"s3://{bucket}/{path.name}")
        for name, tensor in streamer.get_tensors():
            target[name].copy_(tensor)
        seconds = time.perf_counter() - start
    if not all(torch.equal(target[name], saved[name]) for name in saved):
        sys.exit("other weights came back than were saved")
    return seconds


if __name__ == "__main__":
    task, file, bucket, *rest = sys.argv[1:]
    path = Path(file)
    took = upload(path, bucket, int(rest[0])) if rest else stream(path, bucket)
    print(task, path.stat().st_size / took / 1e9)
