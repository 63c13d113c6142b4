"""Streamed uploads through a stock stub."""

import contextlib
import hashlib
import random
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import grpc
import pytest

import calls
from calls import begin, commit, cut, fails, write
from samples import MIB, assert_same, floats, hashes, noise, safetensors_file, weights
from stubs import Stub, pb

PATH = "model.safetensors"
FILE = safetensors_file(weights())


def test_a_file_goes_up_and_its_tensors_come_back_in_a_dozen_lines(server, model):
    with grpc.insecure_channel(server.address) as channel:
        stub = Stub(channel)
        files = [pb.FileSpec(path=PATH, size=len(FILE))]
        upload = stub.BeginUpload(pb.BeginUploadRequest(ref=model, files=files))
        stub.Write(
            pb.WriteRequest(
                upload_id=upload.upload_id,
                pieces=[pb.Piece(file=PATH, offset=at, data=FILE[at : at + MIB])],
            )
            for at in range(0, len(FILE), MIB)
        )
        done = stub.CommitUpload(pb.CommitUploadRequest(upload_id=upload.upload_id))

        assert done.version.ref == f"{model}@1"
        assert_same(calls.read_arrays(stub, model), weights())


def odd_sizes(pieces_of):
    return [pieces_of(size=1, stop=20) + pieces_of(size=99_991, start=20)]


def largest_messages(pieces_of):
    return [pieces_of(size=3 * MIB)]


def backwards(pieces_of):
    return [pieces_of(size=300_007)[::-1]]


def shuffled_on_parallel_streams(pieces_of):
    pieces = pieces_of(size=65_537)
    random.Random(1).shuffle(pieces)
    return [pieces[i::4] for i in range(4)]


def overlapping(pieces_of):
    return [pieces_of(stop=MIB + 5000), pieces_of(size=777_777, start=MIB - 4321)]


def resent(pieces_of):
    return [pieces_of() + pieces_of(), pieces_of(size=500_000)]


@pytest.mark.parametrize("part", ["file", "blob"])
@pytest.mark.parametrize(
    "streams_of",
    [
        odd_sizes,
        largest_messages,
        backwards,
        shuffled_on_parallel_streams,
        overlapping,
        resent,
    ],
)
def test_the_digest_does_not_depend_on_the_pieces(stub, model, streams_of, part):
    array = floats(1100, 1000)
    if part == "file":
        name, data = PATH, safetensors_file(weights() | {"w": array})
        content = {"files": {name: data}}
    else:
        name, data, content = "w", array.tobytes(), {"arrays": {"w": array}}

    upload = begin(stub, model, **content)
    streams = streams_of(lambda **how: cut(data, **how, **{part: name}))
    with ThreadPoolExecutor(len(streams)) as pool:
        list(pool.map(lambda pieces: write(stub, upload, pieces), streams))
    version = commit(stub, upload)

    assert_same(calls.read_arrays(stub, model)["w"], array)
    # In another namespace, so that neither upload can lean on the other.
    assert version.digest == calls.upload(stub, f"plain-{model}", **content).digest


def test_a_blob_has_one_digest_however_it_came(stub, model):
    arrays = {"w": floats(600, 600)}
    versions = [
        calls.put(stub, model, arrays),
        calls.upload(stub, model, arrays=arrays),
        calls.upload(stub, model, files={PATH: safetensors_file(arrays)}),
        calls.put(stub, model, {"w": floats(600, 600, seed=1)}),
    ]
    digests = [calls.manifest(stub, v.ref).blobs[0].digest for v in versions]
    assert digests[0] == digests[1] == digests[2] != digests[3]


def test_a_plan_cuts_a_file_where_its_tensors_lie(stub, model):
    upload = begin(stub, model, {PATH: FILE})

    def plan(head_size):
        heads = [pb.FileHead(path=PATH, data=FILE[:head_size])]
        request = pb.PlanFilesRequest(upload_id=upload, heads=heads)
        return stub.PlanFiles(request).plans[0]

    found = plan(16)
    assert found.head_size_needed > 16
    while found.head_size_needed:
        found = plan(found.head_size_needed)

    segments = list(zip([0, *found.ends], found.ends, strict=False))
    assert found.ends[-1] == len(FILE)
    assert any(FILE[a:b] == weights()["embed.weight"].tobytes() for a, b in segments)
    for (start, stop), size in zip(segments, found.chunk_sizes, strict=True):
        write(stub, upload, cut(FILE, size, start, stop, file=PATH))
    commit(stub, upload)
    assert hashes(calls.read_files(stub, model)) == hashes({PATH: FILE})


def test_many_writers_save_one_tensor_as_tiles(stub, model):
    array = floats(1000, 1200)
    upload = begin(stub, model)

    def save(start):
        tile = array[start[0] : start[0] + 500, start[1] : start[1] + 600]
        box = pb.Box(start=start, shape=tile.shape)
        info = pb.BlobInfo(spec=calls.spec_of("w", array), tile=box)
        stub.ExtendUpload(
            iter([pb.ExtendUploadRequest(upload_id=upload, blobs=[info])])
        )
        write(stub, upload, cut(tile.tobytes(), blob="w", tile_start=start))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(save, [(0, 0), (0, 600), (500, 0)]))
    with fails("FAILED_PRECONDITION", "UPLOAD_INCOMPLETE"):
        commit(stub, upload)
    save((500, 600))
    commit(stub, upload)

    assert_same(calls.read_arrays(stub, model)["w"], array)
    across = calls.selector("w", slice(490, 510), slice(590, 610))
    assert_same(calls.get(stub, model, blobs=[across])["w"], array[490:510, 590:610])


def test_a_chunk_can_be_cited_only_within_its_namespace(stub, model):
    arrays = {"w": floats(2, MIB // 4)}
    original = calls.upload(stub, model, arrays=arrays)
    citations = [
        pb.Piece(blob="w", offset=i * MIB, chunk_sha256=hashlib.sha256(row).digest())
        for i, row in enumerate(arrays["w"])
    ]

    upload = begin(stub, f"{model}-copy", arrays=arrays)
    write(stub, upload, citations)
    assert commit(stub, upload).digest == original.digest
    assert_same(calls.read_arrays(stub, f"{model}-copy"), arrays)

    upload = begin(stub, f"other-{model}", arrays=arrays)
    with fails("NOT_FOUND", "CHUNK_NOT_FOUND"):
        write(stub, upload, citations)


def test_a_piece_with_a_wrong_checksum_is_not_kept(stub, model):
    data = noise(1000)
    upload = begin(stub, model, {"a.dat": data})
    piece = pb.Piece(file="a.dat", data=data, xxh3=calls.xxh3(data) ^ 1)
    with fails("DATA_LOSS", "CHECKSUM_MISMATCH") as failure:
        write(stub, upload, [piece])
    assert "a.dat" in failure.message
    assert [gap.size for gap in calls.missing(stub, upload)] == [1000]

    piece.xxh3 ^= 1
    write(stub, upload, [piece])
    commit(stub, upload)
    assert calls.read_files(stub, model) == {"a.dat": data}


def test_a_write_past_the_declared_size_is_refused(stub, model):
    upload = begin(stub, model, {"a.dat": b"1234"})
    with fails("INVALID_ARGUMENT", "INVALID_REQUEST") as failure:
        write(stub, upload, cut(b"12345", file="a.dat"))
    assert "a.dat" in failure.message


def test_only_a_commit_makes_a_version(stub, model):
    upload = begin(stub, model, {PATH: FILE})
    write(stub, upload, cut(FILE, file=PATH))
    assert calls.missing(stub, upload) == []
    calls.assert_absent(stub, model)

    assert commit(stub, upload) == commit(stub, upload) == calls.resolve(stub, model)
    state = stub.GetUpload(pb.GetUploadRequest(upload_id=upload)).upload.state
    assert state == pb.UPLOAD_STATE_COMMITTED
    with fails("FAILED_PRECONDITION", "UPLOAD_CLOSED"):
        write(stub, upload, cut(FILE, stop=10, file=PATH))


def test_a_stream_cut_before_commit_commits_nothing(stub, model):
    upload = begin(stub, model, {PATH: FILE})
    sent, cancelled = Event(), Event()

    def requests():
        for piece in cut(FILE, stop=2 * MIB, file=PATH):
            yield pb.WriteRequest(upload_id=upload, pieces=[piece])
        sent.set()
        cancelled.wait()

    call = stub.Write.future(requests())
    call.add_done_callback(lambda _: sent.set())
    sent.wait()
    was_running = call.cancel()
    cancelled.set()
    assert was_running

    with fails("FAILED_PRECONDITION", "UPLOAD_INCOMPLETE") as failure:
        commit(stub, upload)
    assert PATH in failure.message
    calls.assert_absent(stub, model)


def test_a_commit_can_be_polled(stub, model):
    upload = begin(stub, model, {PATH: FILE})
    write(stub, upload, cut(FILE, file=PATH)[::-1])
    request = pb.CommitUploadRequest(upload_id=upload, wait={"nanos": 1000})
    while not (response := stub.CommitUpload(request)).HasField("version"):
        pass
    assert response.version == calls.resolve(stub, model)


def test_an_aborted_upload_is_gone(stub, model):
    def open_ids():
        responses = calls.pages(stub.ListUploads, pb.ListUploadsRequest(page_size=1))
        return [upload.id for response in responses for upload in response.uploads]

    kept, aborted = begin(stub, model, {PATH: FILE}), begin(stub, model, {PATH: FILE})
    assert {kept, aborted} <= set(open_ids())
    for _ in range(2):
        stub.AbortUpload(pb.AbortUploadRequest(upload_id=aborted))

    assert {kept, aborted} & set(open_ids()) == {kept}
    with fails("NOT_FOUND", "UPLOAD_NOT_FOUND"):
        commit(stub, aborted)


def test_a_key_gives_the_same_upload_again(stub, model):
    upload = begin(stub, model, {PATH: FILE}, idempotency_key=model)
    assert begin(stub, model, {PATH: FILE}, idempotency_key=model) == upload
    with fails("ALREADY_EXISTS", "KEY_REUSED"):
        begin(stub, model, {"other.dat": b"1"}, idempotency_key=model)


@pytest.mark.parametrize("path", ["../up", "/etc/x", "a/../../b", ".tensorkeep-x", ""])
def test_a_path_that_could_leave_a_folder_is_refused(stub, model, path):
    with fails("INVALID_ARGUMENT", "INVALID_NAME"):
        begin(stub, model, {path: b"1"})


def test_a_device_that_is_absent_is_refused_at_the_start(stub, model):
    with fails("FAILED_PRECONDITION", "DEVICE_UNAVAILABLE") as failure:
        begin(stub, model, {PATH: FILE}, options={"device": "cuda:99"})
    assert "cuda:99" in failure.message


def test_a_declaration_cut_before_its_lod_can_be_repeated(stub, model):
    upload, array = begin(stub, model), floats(3)
    blob = pb.BlobInfo(spec=calls.spec_of("w", array))
    lod = pb.BlobInfo(spec={"lod": [{"offsets": [0, 1, 3]}]}, continues_lod=True)
    for blobs in [blob], [blob, lod]:
        stub.ExtendUpload(iter([pb.ExtendUploadRequest(upload_id=upload, blobs=blobs)]))
    write(stub, upload, cut(array.tobytes(), blob="w"))
    commit(stub, upload)

    assert calls.manifest(stub, model).blobs[0].spec.lod[0].offsets == [0, 1, 3]


def test_a_commit_left_too_early_does_not_fail_the_next(stub, model):
    upload = begin(stub, model, {"a": b"abc"})
    # It may fail at once, or after its caller has left.
    with contextlib.suppress(grpc.RpcError):
        stub.CommitUpload(pb.CommitUploadRequest(upload_id=upload, wait={}))
    write(stub, upload, cut(b"abc", file="a"))

    assert commit(stub, upload).number == 1
