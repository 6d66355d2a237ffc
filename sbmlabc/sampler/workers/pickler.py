"""cloudpickle for users' functions, whose annotations may name what is imported only for typing."""

import io
from annotationlib import ForwardRef
from types import FunctionType
from typing import Any

import cloudpickle


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        """cloudpickle evaluates a function's annotations. If that fails, send it without them."""
        if isinstance(obj, ForwardRef):  # in a dataclass's field; it holds all module globals
            return ForwardRef, (obj.__forward_arg__,)
        try:
            return super().reducer_override(obj)
        except NameError:
            if not isinstance(obj, FunctionType):
                raise
        function = FunctionType(
            obj.__code__,
            obj.__globals__,
            None,
            obj.__defaults__,
            obj.__closure__,
            obj.__kwdefaults__,
        )
        function.__dict__.update(obj.__dict__)
        return super().reducer_override(function)


def serialize_object(obj: Any) -> bytes:
    Pickler(stream := io.BytesIO()).dump(obj)
    return stream.getvalue()
