"""Write the names in TensorFlow's public modules. Run it with the Python that has TensorFlow.

`tensorlet.compat` uses them to tell a name that it lacks from one that does not exist.
"""

import tensorflow as tf

from tensorlet.compat._namespaces import NAMES_FILE
from tensorlet.compat._spellings import NAMESPACES, V1

# Parts of earlier releases that published packages still import.
RETIRED = {"": {"contrib", "core", "estimator", "examples", "python", "tools"}, "lite": {"python"}}
# These have had too many layouts to list, so any name in them is taken on trust.
UNLISTED = ("core", "keras", "lite.python", "python", V1)


def names_in(path: str) -> set[str]:
    if path == "raw_ops":
        return set()  # We have them all.
    names = set(RETIRED.get(path, ()))
    for module in tf, tf.compat.v1:
        for name in filter(None, path.split(".")):
            module = getattr(module, name, None)
        names.update(name for name in dir(module) if not name.startswith("_"))
    return names


if __name__ == "__main__":
    paths = [
        path
        for path in sorted(NAMESPACES)
        if not any(f"{path}.".startswith(f"{prefix}.") for prefix in UNLISTED)
    ]
    rows = (f"{path}\t{' '.join(sorted(names_in(path)))}\n" for path in paths)
    NAMES_FILE.write_text("".join(rows), "utf-8")
