"""Run TensorFlow's models without TensorFlow.

The public names are listed in `__init__.pyi`; each is imported on first use.
"""

import lazy_loader as _lazy_loader

from tensorlet.core.version import __version__ as __version__

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
