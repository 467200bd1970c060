"""The report that can be shared."""

from mklserve.service import models
from mklserve.service.context import Context
from mklserve.service.prediction import ready_model


def report_page(context: Context, reference: str) -> str:
    model = ready_model(context, reference)
    return model.report_html(models.get(context, model.model_id))
