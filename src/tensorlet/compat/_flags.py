"""`tf.flags`: Abseil's, which parse the command line when one is first read."""

import sys
from typing import Any

from absl import flags


class _ParsedOnUse:
    def __getattr__(self, name: str) -> Any:
        if name in flags.FLAGS and not flags.FLAGS.is_parsed():
            flags.FLAGS(sys.argv, known_only=True)
        return getattr(flags.FLAGS, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(flags.FLAGS, name, value)

    def __getitem__(self, name: str) -> Any:
        return flags.FLAGS[name]

    def __iter__(self) -> Any:
        return iter(flags.FLAGS)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return flags.FLAGS(*args, **kwargs)


FLAGS = _ParsedOnUse()
