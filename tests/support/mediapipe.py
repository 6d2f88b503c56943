"""MediaPipe's bundles, and a model with the operators of its face models."""

import io
import zipfile

from tests.support.tflite import Subgraph, Tensor, constant, one_operator, write


def bundle(members):
    content = io.BytesIO(b"\0\0")
    content.seek(2)
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return content.getvalue()


def times(factor):
    x, y = Tensor(shape=(1,), name="x"), Tensor(shape=(1,), name="y")
    return one_operator("MUL", [x, constant([float(factor)])], [y])


def attention(**changes):
    """Crops 2 x 2 pixels around the first three landmarks, and maps `points` back from the crop."""
    shapes = {"image": (1, 4, 4, 1), "landmarks": (1, 4, 3), "points": (1, 2, 3)}
    shapes |= {"transform": (1, 4, 4), "crop": (1, 2, 2, 1), "placed": (1, 2, 3)}
    tensors = [Tensor(shape=shape, name=name) for name, shape in shapes.items()]
    image, landmarks, points, transform, crop, placed = tensors
    size = {"output_height": 2, "output_width": 2}
    box = {"subset_idxs": [0, 1, 2], "left_rotation_idx": 0, "right_rotation_idx": 1}
    box |= {"scale_x": 1.0, "scale_y": 1.0, "target_rotation_radians": 0.0, **size, **changes}
    subgraph = Subgraph(tensors[:3], tensors[3:])
    subgraph.add("Landmarks2TransformMatrix", [landmarks], [transform], custom=box)
    subgraph.add("TransformTensorBilinear", [image, transform], [crop], custom=size)
    return write(subgraph.add("TransformLandmarks", [points, transform], [placed], custom=b""))
