"""The dashboard and /docs. Nothing comes from a CDN."""

import mimetypes
from importlib.util import find_spec
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_UI = Path(__file__).parents[1] / "ui"
# On Windows any program may have changed these in the registry, and browsers insist on them.
_MEDIA_TYPES = {
    ".js": "text/javascript",
    ".css": "text/css",
    ".html": "text/html",
    ".svg": "image/svg+xml",
}
# Scripts run only from our own files, so a label that holds markup could do nothing even as HTML.
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}


def add_pages(app: FastAPI) -> None:
    for ending, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, ending)

    @app.get("/", include_in_schema=False)
    def dashboard() -> FileResponse:
        return FileResponse(_UI / "index.html", headers=_HEADERS)

    @app.get("/docs", include_in_schema=False)
    def docs() -> FileResponse:
        return FileResponse(_UI / "docs.html", headers=_HEADERS)

    swagger = find_spec("swagger_ui")  # Only its files are wanted, and importing it is slow.
    assert swagger is not None
    assert swagger.origin is not None
    app.mount("/static/swagger", StaticFiles(directory=Path(swagger.origin).parent / "static"))
    app.mount("/static", StaticFiles(directory=_UI))
