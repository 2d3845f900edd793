"""How places on a disk and on S3 are spelt."""

import os
import posixpath
import re

from orray.errors import OrrayError

Location = str | os.PathLike[str]
_KEYS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_ACCESS_KEY_ID", "RAY_AUTH_TOKEN")
_SECRETS = (r"(://)\S*(?=@)", r"(://\S*?\?)[^\s\"']+", r"(Credential=|Signature=)[^\s,\"']+")
_SHORTEST_KEY = 8  # A shorter one, such as "test", would be found in ordinary words.


def is_remote(uri: str) -> bool:
    return uri.startswith("s3://")


def resolve(location: Location) -> str:
    """The spelling of a location that means the same in every process."""
    if not isinstance(location, str | os.PathLike):
        raise OrrayError(f"{location!r} is not a path. In a recipe, put the path in quotes.")
    uri = os.fspath(location)
    if is_remote(uri):
        if re.match(r"s3://[^/]*(@|:.*@)", uri):
            raise OrrayError("An s3:// URI must hold no keys. Give them as AWS clients take them.")
        return uri.rstrip("/")
    if not uri or "://" in uri:
        raise OrrayError(f"{without_secrets(uri)!r} is neither a local path nor an s3:// URI.")
    return os.path.abspath(os.path.expanduser(uri))


def join(base: str, path: str) -> str:
    """`path` taken relative to `base`, unless it is absolute or a URI."""
    if is_remote(path):
        return path
    if is_remote(base) and not path.startswith("/"):
        return "s3://" + posixpath.normpath(posixpath.join(base.removeprefix("s3://"), path))
    return os.path.normpath(os.path.join(base, path))


def without_secrets(text: str) -> str:
    """For others' words, which may quote a key, or a URL with a password or a signature."""
    for name in _KEYS:
        if len(key := os.environ.get(name, "").strip()) >= _SHORTEST_KEY:
            text = text.replace(key, "***")
    for secret in _SECRETS:
        text = re.sub(secret, r"\1***", text)
    return text
