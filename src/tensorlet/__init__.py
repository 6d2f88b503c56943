"""Run TensorFlow's models without TensorFlow.

The public names are listed in `__init__.pyi`; each is imported on first use.
"""

import lazy_loader as _lazy_loader

from tensorlet.core.collector import bulk_work as _bulk_work
from tensorlet.core.version import __version__ as __version__

_import_name, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _bulk_work()(_import_name)
