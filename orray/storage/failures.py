"""How storage fails, and the words for it."""

import errno
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager

from orray.errors import OrrayError
from orray.storage.paths import is_remote, without_secrets

# The environment variables that a command's workers need. The second is set by the first answer from S3.
SETTINGS = PATIENCE, ANSWERED = "ORRAY_STORAGE_PATIENCE", "ORRAY_S3_ANSWERED"
DEFAULT_PATIENCE = 120
ADVICE = "Check the bucket, the AWS credentials and AWS_ENDPOINT_URL"


class Missing(OrrayError):
    """The store has answered, and holds no such file."""


class Unavailable(OrrayError):
    """The store has stopped answering, for longer than `patience`. Nothing is known of the file."""


class Superseded(OrrayError):
    """Another process has taken the folder over."""


def patience() -> float:
    """Seconds for which a request to S3 is repeated."""
    try:
        if 0 <= (seconds := float(os.environ.get(PATIENCE) or DEFAULT_PATIENCE)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise OrrayError(f"{PATIENCE} must be a number of seconds, not {os.environ[PATIENCE]!r}.")


def reason(error: BaseException) -> str:
    words = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return without_secrets(" ".join(words.split()).rstrip("."))


@contextmanager
def attempt(action: str, uri: str) -> Iterator[None]:
    """Turn what goes wrong in the block into a message about `uri`."""
    try:
        yield
    except OrrayError, MemoryError:
        raise
    except Exception as error:  # S3 clients raise many types that are not OSError.
        if action == "write" and not isinstance(error, OSError) and "botocore" not in type(error).__module__:
            raise  # From whatever was making the content.
        if isinstance(error, FileNotFoundError) and action == "read":
            raise Missing(f"Cannot read {uri}: it does not exist.") from None
        message = f"Cannot {action} {uri}: {reason(error)}."
        if is_remote(uri):
            raise OrrayError(f"{message} {ADVICE}.") from None  # A traceback could show a credential.
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            message += " Make room on that disk, and repeat the command to resume."
        raise OrrayError(message) from error
