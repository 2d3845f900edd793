"""An S3 server in this process, which fails on request."""

import logging
import threading
import time

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

SLOW_DOWN = "<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"


class Flaky:
    """`fault(request)` names what befalls a request, if anything. `requests` lists those that came."""

    def __init__(self):
        logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
        self.store = DomainDispatcherApplication(lambda _: create_backend_app("s3"))
        self.fault, self.requests, self.port = lambda request: None, [], 0
        self.lock = threading.Lock()  # moto checks a condition and writes in two steps.
        self.start()

    def start(self):
        self.server = make_server("127.0.0.1", self.port, self.answer, threaded=True)
        self.port = self.server.port
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    def fail(self, method, *faults):
        """The next requests of a kind, one fault each."""
        coming = iter(faults)
        self.fault = lambda request: next(coming, None) if request.method == method else None

    def answer(self, environ, start_response):
        self.requests.append(request := Request(environ, populate_request=False, shallow=True))
        if (fault := self.fault(request)) == "silent":
            time.sleep(1)
        if fault in (None, "cut", "answer lost"):
            with self.lock:
                response = Response.from_app(self.store, environ, buffered=True)
        if fault == "cut":
            response.response = [response.get_data()[:-3]]
        elif fault == "forbidden":
            response = Response(
                "<Error><Code>InvalidAccessKeyId</Code><Message>No orray-test</Message></Error>", 403
            )
        elif fault == "unknown":
            response = Response("<Error><Code>NotImplemented</Code></Error>", 501)
        elif fault:
            response = Response(SLOW_DOWN, 503)
        return response(environ, start_response)
