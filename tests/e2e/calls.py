"""Sequences of calls that many tests make through the generated stub."""

import contextlib
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
import xxhash

from samples import MIB
from stubs import pb


@contextlib.contextmanager
def fails(code, reason):
    """Expects this status code and reason trailer; gives the message afterwards."""
    failure = SimpleNamespace()
    with pytest.raises(grpc.RpcError) as caught:
        yield failure
    error = caught.value
    failure.message = error.details()
    actual = error.code().name, dict(error.trailing_metadata()).get("tensorkeep-reason")
    assert actual == (code, reason), failure.message


def xxh3(data):
    return xxhash.xxh3_64_intdigest(data)


def spec_of(name, array):
    return pb.BlobSpec(name=name, dtype=array.dtype.name, shape=array.shape)


def array_of(spec, data):
    return np.frombuffer(data, spec.dtype).reshape(tuple(spec.shape))


def put_request(ref, arrays, **fields):
    blobs = [pb.Blob(spec=spec_of(n, a), data=a.tobytes()) for n, a in arrays.items()]
    return pb.PutRequest(ref=ref, blobs=blobs, **fields)


def put(stub, ref, arrays, **fields):
    return stub.Put(put_request(ref, arrays, **fields)).version


def put_number(stub, ref, number, **fields):
    return put(stub, ref, {"n": np.array(number, np.int64)}, **fields)


def get(stub, ref, **fields):
    blobs = stub.Get(pb.GetRequest(ref=ref, **fields)).blobs
    return {blob.spec.name: array_of(blob.spec, blob.data) for blob in blobs}


def get_number(stub, ref):
    return int(get(stub, ref)["n"])


def resolve(stub, ref):
    return stub.Resolve(pb.ResolveRequest(ref=ref)).version


def assert_absent(stub, ref):
    with fails("NOT_FOUND", "VERSION_NOT_FOUND"):
        resolve(stub, ref)


def begin(stub, ref, files=None, arrays=None, **fields):
    """Declares {path: bytes} and {name: array}; returns the upload's id."""
    request = pb.BeginUploadRequest(ref=ref, **fields)
    for path, data in (files or {}).items():
        request.files.add(path=path, size=len(data))
    for name, array in (arrays or {}).items():
        request.blobs.add(spec=spec_of(name, array))
    return stub.BeginUpload(request).upload_id


def cut(data, size=MIB, start=0, stop=None, **part):
    """data[start:stop] as pieces of `size` bytes."""
    stop = len(data) if stop is None else stop
    return [
        pb.Piece(offset=at, data=data[at : min(at + size, stop)], **part)
        for at in range(start, stop, size)
    ]


def write(stub, upload, pieces):
    stub.Write(pb.WriteRequest(upload_id=upload, pieces=[p]) for p in pieces)


def commit(stub, upload):
    return stub.CommitUpload(pb.CommitUploadRequest(upload_id=upload)).version


def upload(stub, ref, files=None, arrays=None, **fields):
    upload_id = begin(stub, ref, files, arrays, **fields)
    for path, data in (files or {}).items():
        write(stub, upload_id, cut(data, file=path))
    for name, array in (arrays or {}).items():
        write(stub, upload_id, cut(array.tobytes(), blob=name))
    return commit(stub, upload_id)


def pages(method, request):
    while True:
        response = method(request)
        yield response
        if not response.next_page_token:
            return
        request.page_token = response.next_page_token


def missing(stub, upload):
    responses = pages(stub.GetUpload, pb.GetUploadRequest(upload_id=upload))
    return [gap for response in responses for gap in response.missing]


def gather(responses):
    """Yields (first piece, all bytes) for each selector, checking each piece."""
    first, data = None, bytearray()
    for response in responses:
        for piece in response.pieces:
            assert piece.xxh3 == xxh3(piece.data)
            if first is not None and piece.selector != first.selector:
                yield first, bytes(data)
                first, data = None, bytearray()
            if first is None:
                first = piece
            assert piece.offset == first.offset + len(data)
            data += piece.data
    if first is not None:
        yield first, bytes(data)


def read_blobs(stub, ref, **fields):
    return gather(stub.ReadBlobs(pb.ReadBlobsRequest(ref=ref, **fields)))


def read_arrays(stub, ref, **fields):
    return {p.blob: array_of(p.spec, d) for p, d in read_blobs(stub, ref, **fields)}


def read_files(stub, ref, **fields):
    responses = stub.ReadFiles(pb.ReadFilesRequest(ref=ref, **fields))
    return {piece.file: data for piece, data in gather(responses)}


def selector(name, *slices):
    ranges = [pb.Range(start=s.start, stop=s.stop) for s in slices]
    return pb.BlobSelector(name=name, slice=ranges)


def manifest(stub, ref, **fields):
    whole = pb.GetManifestResponse()
    for response in stub.GetManifest(pb.GetManifestRequest(ref=ref, **fields)):
        whole.MergeFrom(response)
    return whole


def usage(stub, namespace):
    responses = pages(stub.GetUsage, pb.GetUsageRequest())
    return next(u for r in responses for u in r.namespaces if u.namespace == namespace)


def stats(stub):
    return stub.GetStats(pb.GetStatsRequest())
