"""The S3 client. Every request passes through one loop, which repeats it until a deadline.

The retries of s3fs and botocore are off: they multiply, and they count attempts, not seconds, so that a
setting that outlasts a minute of refused connections waits an hour on a silent server.
"""

import asyncio
import io
import os
from contextlib import suppress
from functools import cached_property
from typing import Any

from botocore.exceptions import ClientError
from fsspec.asyn import sync_wrapper
from s3fs import S3FileSystem

from orray.errors import OrrayError
from orray.storage.failures import ADVICE
from orray.storage.fences import fences_around
from orray.storage.outages import Outages, may_pass

CONNECT_SECONDS, READ_SECONDS = 5, 15
SLOWEST_UPLOAD = 256 << 10  # Bytes a second. The read timeout starts only once a body has been sent.
CONNECTIONS = 32
_CHANGES = ("put_", "copy_", "delete_", "create_", "complete_")


def client() -> S3FileSystem:
    # Without this, a client that finds no credentials asks the cloud's metadata address.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if "@" in (endpoint or ""):
        raise OrrayError(
            "AWS_ENDPOINT_URL must hold no user or password. Use AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    settings = {"retries": {"total_max_attempts": 1}, "max_pool_connections": CONNECTIONS}
    settings |= {"connect_timeout": CONNECT_SECONDS, "read_timeout": READ_SECONDS}
    return _Patient(endpoint_url=endpoint, use_listings_cache=False, config_kwargs=settings)


class _Body(io.BytesIO):
    """An answer that has arrived whole."""

    async def read(self, size: int = -1) -> bytes:  # type: ignore[override]
        return super().read(size)


class _Patient(S3FileSystem):
    retries = 1

    @cached_property
    def outages(self) -> Outages:
        return Outages(self.endpoint_url or "aws")

    async def _call_s3(self, method: str, *options: Any, **request: Any) -> Any:
        uri = f"s3://{request.get('Bucket')}/{request.get('Key', request.get('Prefix', ''))}"
        wait = self.outages.waiter(uri)
        while True:
            for fence in fences_around(uri) if method.startswith(_CHANGES) else ():
                fence.verify(await self._content(fence.uri))
            try:
                answer = await self._once(method, *options, **request)
            except Exception as error:
                if isinstance(refusal := error.__cause__, ClientError):
                    self.outages.answered(well=not may_pass(error))
                    _check_refusal(refusal, uri)
                if not may_pass(error):
                    raise
                await wait(error)
            else:
                self.outages.answered(well=True)
                return answer

    call_s3 = sync_wrapper(_call_s3)  # Which open files use. The inherited one goes round the loop.

    async def _once(self, method: str, *options: Any, **request: Any) -> Any:
        if method == "create_multipart_upload":
            await self._abort_uploads(request["Bucket"], request["Key"])
        sending = len(request.get("Body", b"")) / SLOWEST_UPLOAD
        async with asyncio.timeout(CONNECT_SECONDS + READ_SECONDS + sending):
            answer = await super()._call_s3(method, *options, **request)
        if (body := answer.get("Body")) is not None:  # Read here, to ask again if it breaks off.
            try:
                answer["Body"] = _Body(await body.read())
            finally:
                body.close()
        return answer

    async def _abort_uploads(self, bucket: str, key: str) -> None:
        """The parts that a killed attempt has left show in no listing, but are kept and charged for."""
        with suppress(OSError):  # A role may lack the right, and a server the call.
            begun = await self._call_s3("list_multipart_uploads", Bucket=bucket, Prefix=key)
            for upload in begun.get("Uploads", []):
                if upload["Key"] == key:
                    await self._abort_mpu(bucket, key, upload["UploadId"])

    async def _content(self, uri: str) -> bytes:
        try:
            return await self._cat_file(uri, max_concurrency=1)
        except FileNotFoundError:
            return b""


def _check_refusal(refusal: ClientError, uri: str) -> None:
    if refusal.response["Error"].get("Code") == "NoSuchBucket":  # To s3fs, the same as an empty folder.
        raise OrrayError(f"Cannot reach {uri}: the bucket does not exist. {ADVICE}.") from None
    if (
        refusal.operation_name == "PutObject"
        and refusal.response["ResponseMetadata"]["HTTPStatusCode"] == 412
    ):
        raise FileExistsError(uri) from None  # s3fs knows only AWS's wording of this.
