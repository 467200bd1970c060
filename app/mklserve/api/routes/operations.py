"""Health and metrics."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from mklserve.api.bodies import context_of
from mklserve.api.replies import Route
from mklserve.schemas import Health
from mklserve.service import status

router = APIRouter(tags=["operations"], route_class=Route)


@router.get("/health")
def health(request: Request) -> Health:
    """Readiness: 503 while the database is unreachable, and `degraded` while nothing can be
    trained."""
    return status.health(context_of(request))


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """For Prometheus."""
    return Response(request.app.state.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)
