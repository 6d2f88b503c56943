"""Attrs for the ops that quantise by a scale and a zero point."""


def scheme_attrs(prefix, axis=-1, reach=128):
    names = (f"{prefix}quantization_{name}" for name in ("axis", "min_val", "max_val"))
    return dict(zip(names, (axis, -reach, reach - 1)))
