"""Functions of one image, or of a batch of them."""

from keras_tensorlet.src.ops.image.pixels import *
from keras_tensorlet.src.ops.image.resizing import *
from keras_tensorlet.src.ops.image.warping import *
