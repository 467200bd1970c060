import asyncio
import mimetypes

import httpx
from fastapi import FastAPI

from mklserve.api.pages import add_pages


def test_scripts_keep_their_type_whatever_the_system_says():
    mimetypes.add_type("text/plain", ".js")
    add_pages(app := FastAPI())
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    reply = asyncio.run(client.get("/static/main.js"))
    assert reply.headers["content-type"].startswith("text/javascript")
