"""SeaweedFS on a machine of its own, behind a front that can fail, dawdle, or stop an upload half way."""

import re
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from tests import servers
from tests.helpers import wait_for

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"


class Request(NamedTuple):
    method: str
    uri: str
    sender: str

    def matches(self, method, pattern):
        return self.method == method and re.search(pattern, self.uri)


@dataclass
class Upload:
    """The next upload to a URI that matches `pattern`. Half of it reaches the server, and the rest never."""

    pattern: str
    uri: str = ""
    sender: str = ""
    cut: threading.Event = field(default_factory=threading.Event)


class S3:
    """`environment` leads the cluster to the front; `back_door` leads the test past its faults."""

    def __init__(self, network):
        machine = network.add("s3-", servers.KEYS)
        command = servers.seaweed_command(network.home, servers.free_port())
        machine.start(*command, f"-s3.localSocket={network.home}/s3.sock")
        self.socket = f"/proc/{machine.init.pid}/root{network.home}/s3.sock"
        self.environment = servers.KEYS | self._serve(network, machine.listen(80), _Faulty)
        self.back_door = servers.KEYS | self._serve(network, socket.create_server(("127.0.0.1", 0)), _Relay)
        self.lock, self.served = threading.Lock(), []
        self.reset()

    def reset(self):
        self.wanted, self.delays, self.failure, self.until = None, {}, None, 0

    def wait_until_up(self):
        def answers():
            with socket.socket(socket.AF_UNIX) as probe:
                return probe.connect_ex(self.socket) == 0

        wait_for(answers, 120)

    def requests(self, method, pattern):
        """Those that have succeeded, in order."""
        return [request for request in self.served if request.matches(method, pattern)]

    def fail(self, how, seconds):
        """For a while, drop every connection if `how` is "down", or else answer every request with 503."""
        self.failure, self.until = how, time.monotonic() + seconds

    @contextmanager
    def dawdling(self, method, pattern, seconds):
        before, self.delays = self.delays, self.delays | {(method, pattern): seconds}
        yield
        self.delays = before

    @contextmanager
    def catching(self, pattern):
        self.wanted = upload = Upload(pattern)
        try:
            yield upload
        finally:
            upload.cut.set()

    def catch(self, request):
        with self.lock:
            if (upload := self.wanted) and request.matches("PUT", upload.pattern):
                self.wanted, upload.sender, upload.uri = None, request.sender, request.uri
                return upload
        return None

    def _serve(self, network, listener, handler):
        server = ThreadingHTTPServer(listener.getsockname(), handler, bind_and_activate=False)
        server.socket.close()
        server.socket, server.s3 = listener, self
        threading.Thread(target=server.serve_forever, daemon=True).start()
        network.callback(server.server_close)
        network.callback(server.shutdown)
        return {"AWS_ENDPOINT_URL": "http://{}:{}".format(*listener.getsockname())}


class _Relay(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with suppress(OSError, HTTPException):  # Clients die all the time here.
            super().handle()

    def do_GET(self):
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) == length:
            self.relay(body)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def relay(self, body):
        with self.sent(body) as connection:
            response = connection.getresponse()
            self.answer(response.status, response.getheaders(), response.read())
        return response.status

    @contextmanager
    def sent(self, body):
        connection = HTTPConnection("s3")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.connect(self.server.s3.socket)
            connection.request(self.command, self.path, body, dict(self.headers))
            yield connection

    def answer(self, status, headers, body):
        self.send_response_only(status)
        headers = {"Content-Length": len(body)} | dict(headers)
        headers.pop("Transfer-Encoding", None)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)


class _Faulty(_Relay):
    def relay(self, body):
        s3 = self.server.s3
        request = Request(self.command, f"s3:/{unquote(urlsplit(self.path).path)}", self.client_address[0])
        if time.monotonic() < s3.until:
            if s3.failure == "503":
                self.answer(503, {}, SLOW_DOWN)
            self.close_connection = True
        elif upload := s3.catch(request):
            with self.sent(body[: len(body) // 2]):
                upload.cut.wait()
            self.close_connection = True
        else:
            time.sleep(max((delay for slow, delay in s3.delays.items() if request.matches(*slow)), default=0))
            if super().relay(body) < 300:
                s3.served.append(request)
