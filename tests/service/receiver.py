"""A webhook receiver on loopback."""

import json
import threading
import time
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Page(NamedTuple):
    labels: dict
    started_at: int
    status: str
    fingerprint: str
    key: str
    received_at: float


@contextmanager
def receiver():
    """Its `alerts` section for a config, and the list of the pages that it gets."""
    pages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            size = int(self.headers["Content-Length"])
            if len(body := self.rfile.read(size)) < size:
                return  # the sender was killed
            for alert in json.loads(body)["alerts"]:
                started_at = round(datetime.fromisoformat(alert["startsAt"]).timestamp() * 1e6)
                key = self.headers["Idempotency-Key"]
                pages.append(Page(alert["labels"], started_at, alert["status"], alert["fingerprint"], key, time.time()))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield {"webhooks": [{"url": f"http://127.0.0.1:{server.server_port}/"}]}, pages
        finally:
            server.shutdown()
