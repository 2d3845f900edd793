"""Storage when it fails: outages, broken answers, full disks and lost leases."""

import errno
import json
import os
import pickle
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from orray import OrrayError, storage
from orray.data.shards import write_shard
from orray.engine import lease
from orray.storage import files, logs, outages, s3
from tests.helpers import ramps
from tests.servers import KEYS, free_port


@pytest.mark.parametrize("fault", ["503", "cut"])
def test_a_read_outlasts_a_fault(flaky, fault):
    storage.write(uri := f"{flaky.uri}/a", b"0123456789")
    flaky.fail("GET", *[fault] * 3)
    assert storage.read(uri) == b"0123456789"
    flaky.fail("GET", *[fault] * 3)
    with storage.reading(uri) as file:
        file.seek(2)
        assert file.read(6) == b"234567"
    assert sum(request.method == "GET" for request in flaky.requests) == 8


def test_a_silent_server_is_asked_again(flaky, monkeypatch):
    storage.write(uri := f"{flaky.uri}/a", b"here")
    monkeypatch.setattr(s3, "CONNECT_SECONDS", 0.25)
    monkeypatch.setattr(s3, "READ_SECONDS", 0.25)
    flaky.fail("GET", "silent")
    assert storage.read(uri) == b"here"
    assert sum(request.method == "GET" for request in flaky.requests) >= 2


def test_a_write_outlasts_a_server_that_is_down(flaky):
    flaky.stop()
    (back := threading.Timer(0.4, flaky.start)).start()
    storage.write(f"{flaky.uri}/a", b"kept")
    back.join()
    flaky.fail("PUT", "503", "answer lost")
    with storage.writing(f"{flaky.uri}/b") as file:
        file.write(b"too")
    assert storage.read(f"{flaky.uri}/b") == b"too"
    assert storage.read(f"{flaky.uri}/a") == b"kept"


@pytest.mark.parametrize("ask", [storage.exists, storage.listing, storage.walk, storage.read, storage.remove])
@pytest.mark.parametrize("place", ["s3://flaky", "s3://flaky/folder"])
def test_an_outage_never_looks_like_an_empty_folder(flaky, monkeypatch, ask, place):
    monkeypatch.setenv("ORRAY_STORAGE_PATIENCE", "0")
    flaky.fault = lambda request: "503"
    with pytest.raises(storage.Unavailable, match="repeat the command") as raised:
        ask(f"{place}/a" if ask in (storage.read, storage.remove) else place)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy)) == (storage.Unavailable, str(raised.value))


def test_tidying_up_after_the_deadline_does_not_wait_again(flaky, monkeypatch):
    monkeypatch.setenv("ORRAY_STORAGE_PATIENCE", "0.3")
    flaky.fault = lambda request: "503"
    for _ in range(2):
        flaky.requests.clear()
        with pytest.raises(storage.Unavailable):
            storage.remove(f"{flaky.uri}/a")
    assert len(flaky.requests) == 1


def test_a_wrong_bucket_or_key_is_not_tried_again_and_the_key_is_not_shown(flaky):
    with pytest.raises(OrrayError, match="the bucket does not exist"):
        storage.listing("s3://absent/run")
    flaky.fail("GET", "forbidden")
    with pytest.raises(OrrayError, match=r"No \*\*\*\. Check the bucket") as raised:
        storage.listing(flaky.uri)
    assert len(flaky.requests) == 2
    assert KEYS["AWS_ACCESS_KEY_ID"] not in "".join(traceback.format_exception(raised.value))


def test_an_endpoint_that_has_never_answered_is_not_waited_for(flaky, monkeypatch):
    monkeypatch.setattr(outages, "FIRST_CONTACT_SECONDS", 0)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint := f"http://127.0.0.1:{free_port()}")
    with pytest.raises(OrrayError, match=r"^Cannot reach .*AWS_ENDPOINT_URL"):
        storage.exists(flaky.uri)
    monkeypatch.setenv("ORRAY_S3_ANSWERED", endpoint)  # As a worker inherits it.
    monkeypatch.setenv("ORRAY_STORAGE_PATIENCE", "0")
    with pytest.raises(storage.Unavailable):
        storage.exists(flaky.uri)


def test_a_password_in_a_url_is_refused_and_not_shown(flaky, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://me:hunter2@127.0.0.1:{flaky.port}")
    for location in ("s3://me:hunter2/x@flaky/a", "https://me:hunter2@127.0.0.1/a?sign=hunter2", flaky.uri):
        with pytest.raises(OrrayError) as raised:
            storage.exists(storage.resolve(location))
        assert "hunter2" not in str(raised.value)
    assert not flaky.requests


def test_a_log_doubles_no_row_and_sends_no_more_as_it_grows(flaky, monkeypatch):
    monkeypatch.setattr(logs, "PART_BYTES", 20)
    log, rows = storage.Log(f"{flaky.uri}/log"), [b"row %05d\n" % number for number in range(9)]
    for row in rows:
        flaky.fail("PUT", *["answer lost"] * (row in rows[1:3]))
        log.append(row)
    assert max(request.content_length for request in flaky.requests if request.method == "PUT") == 20
    assert storage.read_log(log.uri) == b"".join(rows)
    assert storage.read_log(log.uri, 25) == b"".join(rows)[-25:]
    storage.write(log.uri, b"".join(rows))  # As a kill leaves it, half joined.
    assert storage.read_log(log.uri) == b"".join(rows)
    log.join()
    assert (storage.walk(flaky.uri), storage.read(log.uri)) == ([log.uri], b"".join(rows))


def test_the_end_of_a_short_or_empty_file_is_all_of_it(anywhere):
    for content in (b"", b"short"):
        storage.write(f"{anywhere}/a", content)
        assert storage.read(f"{anywhere}/a", 100) == content


def test_a_write_that_is_broken_off_leaves_the_old_file(anywhere):
    storage.write(uri := f"{anywhere}/a", b"old")
    with pytest.raises(KeyboardInterrupt), storage.writing(uri) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    del file
    assert (storage.walk(anywhere), storage.read(uri)) == ([uri], b"old")


def test_parts_that_a_kill_has_left_go_when_the_file_is_written_again(flaky, monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", 5 << 20)
    client, key = storage.filesystem(flaky.uri), flaky.uri.removeprefix("s3://flaky/")
    for name in ("a", "another"):
        client.call_s3("create_multipart_upload", Bucket="flaky", Key=f"{key}/{name}")
    with storage.writing(f"{flaky.uri}/a") as file:
        file.write(bytes(5 << 20))
        file.write(b"end")
    assert storage.read(f"{flaky.uri}/a", 4) == b"\0end"
    assert [upload["Key"] for upload in client.list_multipart_uploads("flaky")] == [f"{key}/another"]


def test_a_full_disk_gets_advice_and_keeps_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    storage.write(uri := str(tmp_path / "a"), b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OrrayError, match=r"No space left on device\. Make room"):
        storage.write(uri, b"new")
    assert (storage.walk(str(tmp_path)), storage.read(uri)) == ([uri], b"old")


@pytest.mark.parametrize("abandoned", [False, True])
def test_of_commands_that_start_at_once_one_gets_the_folder(anywhere, monkeypatch, abandoned):
    monkeypatch.setattr(lease, "MISSED_BEATS", 0)
    if abandoned:
        storage.write(f"{anywhere}/{lease.NAME}", json.dumps({"host": "a lost node", "pid": 1}).encode())
    create, together = storage.create, threading.Barrier(4, timeout=60)
    monkeypatch.setattr(storage, "create", lambda *given: (together.wait(), create(*given))[1])

    def contend(_):
        with ExitStack() as stack:
            stack.callback(together.wait)
            try:
                stack.enter_context(lease.holding(anywhere))
                stack.callback(together.wait)
                return "holds"
            except OrrayError as error:
                together.wait()
                return "refused" if "in use by" in str(error) else error

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(contend, range(4))) == ["holds", "refused", "refused", "refused"]
    assert storage.walk(anywhere) == []


def test_a_lease_whose_answer_was_lost_is_still_held(flaky):
    flaky.fail("PUT", "answer lost")
    with lease.holding(flaky.uri):
        storage.write(f"{flaky.uri}/a", b"")
    assert storage.walk(flaky.uri) == [f"{flaky.uri}/a"]


def test_a_server_without_conditional_writes_can_hold_a_lease(flaky):
    flaky.fault = lambda request: "unknown" if "If-None-Match" in request.headers else None
    with lease.holding(flaky.uri):
        storage.write(f"{flaky.uri}/a", b"")
    assert storage.walk(flaky.uri) == [f"{flaky.uri}/a"]


def test_a_holder_that_has_lost_its_lease_changes_nothing(anywhere):
    storage.write(uri := f"{anywhere}/deep/a", b"theirs")
    with lease.holding(anywhere):
        storage.write(f"{anywhere}/{lease.NAME}", b"another's")
        for change in (
            lambda: storage.write(uri, b"ours"),
            lambda: write_shard(uri, ramps(0, range(1)), 1, ""),
            lambda: storage.Log(uri).append(b"ours"),
            lambda: storage.move(uri, f"{uri}.old"),
            lambda: storage.remove(uri),
        ):
            with pytest.raises(storage.Superseded, match=r"taken .* over"):
                change()
    assert [storage.read(each) for each in storage.walk(anywhere)] == [b"another's", b"theirs"]


def test_a_write_that_waited_out_a_takeover_is_dropped(flaky):
    def cut_off(request):
        if request.path.endswith("/a"):
            flaky.fault = lambda request: None
            del objects[f"{flaky.uri.removeprefix('s3://flaky/')}/{lease.NAME}"]
            return "503"
        return None

    from moto.s3.models import s3_backends

    objects = s3_backends["123456789012"]["aws"].get_bucket("flaky").keys
    with lease.holding(flaky.uri), pytest.raises(storage.Superseded):
        flaky.fault = cut_off
        storage.write(f"{flaky.uri}/a", b"stale")
    assert not storage.exists(f"{flaky.uri}/a")
