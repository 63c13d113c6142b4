"""MinIO as a peer: times a parallel multipart upload of new bytes from memory.

Usage: minio_peer.py ADDRESS SIZE STREAMS PART_SIZE

Parts go to presigned URLs straight from the buffer. The client neither hashes
nor copies them, so the time is the server's.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit
from xml.etree import ElementTree

from minio import Minio

BUCKET = "bench"


class Bucket:
    def __init__(self, address: str) -> None:
        self._address = address
        self._client = Minio(
            address,
            access_key=os.environ["MINIO_ROOT_USER"],
            secret_key=os.environ["MINIO_ROOT_PASSWORD"],
            secure=False,
            region="us-east-1",
        )
        self._client.make_bucket(BUCKET)

    def upload(self, key: str, data: memoryview, streams: int, part_size: int) -> None:
        _, answer = self._request("POST", key, {"uploads": ""}, b"")
        upload = {
            "uploadId": ElementTree.fromstring(answer).findtext("{*}UploadId", "")
        }

        def put(start: int) -> str:
            number = str(start // part_size + 1)
            part = data[start : start + part_size]
            etag, _ = self._request("PUT", key, upload | {"partNumber": number}, part)
            return f"<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag></Part>"

        with ThreadPoolExecutor(streams) as pool:
            parts = "".join(pool.map(put, range(0, len(data), part_size)))
        listing = f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>"
        self._request("POST", key, upload, listing.encode())

    def size_of(self, key: str) -> int:
        return int(self._client.stat_object(BUCKET, key).size or 0)

    def _request(
        self, method: str, key: str, query: dict[str, str], body: bytes | memoryview
    ) -> tuple[str, bytes]:
        """Returns the answer's ETag and body."""
        url = urlsplit(
            self._client.get_presigned_url(
                method, BUCKET, key, extra_query_params={**query}
            )
        )
        with closing(HTTPConnection(self._address)) as connection:
            connection.request(method, f"{url.path}?{url.query}", body)
            response = connection.getresponse()
            answer = response.read()
        if response.status != 200:
            sys.exit(f"MinIO answered {response.status}: {answer!r}")
        return response.getheader("ETag", ""), answer


def main() -> None:
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    bucket = Bucket(sys.argv[1])
    size, streams, part_size = map(int, sys.argv[2:])
    # As much as the driver's `write` sends before it starts its clock.
    bucket.upload("warm-up", memoryview(os.urandom(size // 16)), streams, part_size)

    data = memoryview(os.urandom(size))
    start = time.perf_counter()
    bucket.upload("data", data, streams, part_size)
    seconds = time.perf_counter() - start
    if bucket.size_of("data") != size:
        sys.exit("MinIO stored another size")
    print("minio", size / seconds / 1e9)


if __name__ == "__main__":
    main()
