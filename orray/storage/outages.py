"""Which of S3's failures are waited out, and for how long."""

import asyncio
import math
import os
import random
import sys
import time
from collections.abc import Awaitable, Callable

import aiohttp
from botocore import exceptions
from botocore.parsers import ResponseParserError

from orray.errors import OrrayError
from orray.storage.failures import ADVICE, ANSWERED, PATIENCE, Unavailable, patience, reason

FIRST_CONTACT_SECONDS = 2
FIRST_PAUSE, LONGEST_PAUSE = 0.2, 4.0
NOTICE_SECONDS = 5
APART_SECONDS = 30  # Failures with more time between them belong to different outages.
_STATUSES = {408, 429, 500, 502, 503, 504}
_CODES = {"RequestTimeout", "ConditionalRequestConflict", "BadDigest", "IncompleteBody"}
_BROKEN_LINE = (
    ConnectionError,
    TimeoutError,
    aiohttp.ClientError,
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    exceptions.CredentialRetrievalError,
    ResponseParserError,
)
_jitter = random.SystemRandom()  # Differs among workers, and leaves their seeded generator alone.


def may_pass(error: Exception) -> bool:
    if isinstance(refusal := error.__cause__, exceptions.ClientError):
        status = refusal.response["ResponseMetadata"]["HTTPStatusCode"]
        return status in _STATUSES or refusal.response["Error"].get("Code") in _CODES
    return isinstance(error, _BROKEN_LINE)


class Outages:
    """One clock for a process's requests, so that tidying up after the deadline does not wait again."""

    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint
        self.began = self.failed = self.announced = -math.inf

    @property
    def is_known(self) -> bool:
        """Whether the endpoint has answered this command. Workers learn it from their environment."""
        return os.environ.get(ANSWERED) == self.endpoint

    def answered(self, well: bool) -> None:
        if not self.is_known:
            os.environ[ANSWERED] = self.endpoint
        if well:
            self.failed = -math.inf

    def waiter(self, uri: str) -> Callable[[Exception], Awaitable[None]]:
        """What one request calls after each failure. It pauses, or gives up."""
        asked, began, pause = time.monotonic(), math.inf, FIRST_PAUSE

        async def wait(error: Exception) -> None:
            nonlocal began, pause
            now = time.monotonic()
            if now - self.failed > APART_SECONDS:
                self.began = now
            self.failed, began = now, min(began, self.began)
            if not self.is_known and now - asked > FIRST_CONTACT_SECONDS:
                raise OrrayError(f"Cannot reach {uri}: {reason(error)}. {ADVICE}.") from None
            if self.is_known and now - began >= patience():
                raise Unavailable(
                    f"S3 has been unavailable for {now - began:.0f} s, at {uri}: {reason(error)}. When it is "
                    f"back, repeat the command to resume. {PATIENCE} sets the seconds to wait."
                ) from None
            if now - began > NOTICE_SECONDS and now - self.announced > patience():
                self.announced = now
                print(
                    f"Waiting up to {patience():.0f} s for S3: {reason(error)}.", file=sys.stderr, flush=True
                )
            await asyncio.sleep(pause * _jitter.uniform(0.5, 1))
            pause = min(2 * pause, LONGEST_PAUSE)

        return wait
