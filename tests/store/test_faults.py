"""A store that cuts a download short, and a queue that migrates in a way that is not safe."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

CONTENT = bytes(range(256)) * 40


def test_a_cut_download_is_tried_again(monkeypatch):
    s3, downloads = pytest.importorskip("mklserve.store.s3"), []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(CONTENT if downloads else CONTENT[:100])
            downloads.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Handler) as store:
        threading.Thread(target=store.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{store.server_port}")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "test")
        with s3.BoundedS3().open("bucket/model", "rb", cache_type="none") as file:
            assert (file.read(), len(downloads)) == (CONTENT, 2)
        store.shutdown()


@pytest.mark.parametrize("query", ["SET lock_timeout = 1", "SELECT pg_advisory_lock(1)"])
def test_a_statement_that_lasts_a_session_fails_loudly(query):
    postgres = pytest.importorskip("mklserve.store.postgres")
    with pytest.raises(RuntimeError, match="not safe behind a pooler"):
        postgres.for_one_transaction(query)
