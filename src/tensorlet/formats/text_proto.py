"""Protobuf's text format, as in `.pbtxt` files."""

from typing import Any

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.formats.wire import Buffer

_LONGEST_DETAIL = 200


def parse(cls: Any, data: Buffer) -> Any:
    from google.protobuf import text_format

    try:
        text = str(data, "utf-8-sig")
        return text_format.Merge(text, cls(), descriptor_pool=cls.DESCRIPTOR.file.pool)
    except RecursionError:
        fault = "its messages are nested too deeply"
    except text_format.ParseError as error:
        # The message quotes the whole line, which may hold a megabyte of weights.
        detail = str(error).partition(" : ")[2] or str(error)
        place = f"line {error.GetLine()}: " if error.GetLine() else ""
        fault = place + repr(detail.rpartition("': ")[2][:_LONGEST_DETAIL])[1:-1]
    except (ValueError, TypeError, OverflowError) as error:
        fault = str(error)[:_LONGEST_DETAIL]
    raise InvalidArgumentError(f"not a valid text {cls.DESCRIPTOR.name}: {fault}")
