"""Uploads a weights file and reads its tensors back, with stubs from grpcio-tools.

Usage: python plain_stub.py FILE REF
"""

import os
import sys
from collections import defaultdict
from pathlib import Path

import grpc
from tensorkeep.v1 import read_pb2, service_pb2_grpc, types_pb2, upload_pb2

PIECE_BYTES = 1 << 20


def main(file: Path, ref: str) -> None:
    address = os.environ.get("TENSORKEEP_SERVER", "127.0.0.1:7450")
    stub = service_pb2_grpc.TensorkeepServiceStub(grpc.insecure_channel(address))

    spec = upload_pb2.FileSpec(path=file.name, size=file.stat().st_size)
    upload = stub.BeginUpload(upload_pb2.BeginUploadRequest(ref=ref, files=[spec]))
    with file.open("rb") as source:
        pieces = (
            types_pb2.Piece(file=file.name, offset=at, data=source.read(PIECE_BYTES))
            for at in range(0, spec.size, PIECE_BYTES)
        )
        stub.Write(
            upload_pb2.WriteRequest(upload_id=upload.upload_id, pieces=[piece])
            for piece in pieces
        )
    done = stub.CommitUpload(upload_pb2.CommitUploadRequest(upload_id=upload.upload_id))

    specs = []
    data: dict[int, bytearray] = defaultdict(bytearray)
    for message in stub.ReadBlobs(read_pb2.ReadBlobsRequest(ref=done.version.ref)):
        for piece in message.pieces:
            if piece.HasField("spec"):
                specs.append(piece.spec)
            data[piece.selector] += piece.data
    for i, blob in enumerate(specs):
        print(blob.name, blob.dtype, list(blob.shape), len(data[i]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
