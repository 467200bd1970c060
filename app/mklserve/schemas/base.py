"""What the other schemas are made of."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias, TypeVar

from pydantic import ConfigDict, Field, SkipValidation, WithJsonSchema, model_validator

from mklserve.catalog import ALGORITHMS, BASELINES
from mklserve.notices import Notice
from mklserve.options import Lasting

Choices = TypeVar("Choices")
# In a reply. A later server may send a value that this client does not know.
Open: TypeAlias = Annotated[Choices, SkipValidation]

Status = Open[Literal["queued", "running", "ready", "failed", "cancelled"]]
PromotionRule = Literal["unless_worse", "always", "never", "if_better"]
ClassLabel = bool | int | float | str
METHODS = ("auto", *ALGORITHMS, *BASELINES)
if TYPE_CHECKING:
    Method = str
else:
    Method = Literal[*METHODS]

NAME_PATTERN = r"^[^\x00-\x1f\x7f/\\.\s]([^\x00-\x1f\x7f/\\]{0,98}[^\x00-\x1f\x7f/\\\s])?$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]

# Cells are checked a column at a time when the table is built, which is far faster than here.
_CELL = {"type": ["number", "string", "boolean", "null"]}
Cell = Annotated[Any, WithJsonSchema(_CELL)]
Row = Annotated[Any, WithJsonSchema({"type": "array", "items": _CELL})]
Record = Annotated[Any, WithJsonSchema({"type": "object", "additionalProperties": _CELL})]


class Reply(Lasting):
    model_config = ConfigDict(use_attribute_docstrings=True)

    def __getitem__(self, name: str) -> Any:
        """A field can be read as it is in the JSON, too."""
        return vars(self)[name]


class Noticed(Reply):
    warnings: list[str] = []
    """The messages of those `notices` that need attention."""
    notices: list[Notice] = []

    @model_validator(mode="after")
    def _with_earlier_warnings(self) -> Self:
        """Earlier releases stored and sent the messages alone."""
        coded = {each.message for each in self.notices}
        if uncoded := [Notice.uncoded(text) for text in self.warnings if text not in coded]:
            self.notices = [*uncoded, *self.notices]
        return self
