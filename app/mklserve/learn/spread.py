"""The one seam through which a training's independent parts may run elsewhere.

A part is a pure function of its arguments, so where it runs never changes the model. A subclass may
end the training at a `map` and start it again later, when it has all the results.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")


class Spread:
    """This one runs the parts here, in turn."""

    seconds_before = 0.0  # The time that went into the results that were already stored.

    def map(
        self,
        function: Callable[[Part], Result],
        parts: Sequence[Part],
        progress: Callable[[float], None],
    ) -> Iterable[Result]:
        """The function and the parts must pickle. What the parts share belongs in the function."""
        for done, part in enumerate(parts):
            progress(done / len(parts))
            yield function(part)

    def once(self, step: Callable[[], Result]) -> Result:
        """A costly step that a `map` may follow, which a training that starts again can skip."""
        return step()


HERE = Spread()
