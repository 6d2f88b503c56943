"""The functions of neural networks."""

from keras_tensorlet.src.ops.nn.activations import *
from keras_tensorlet.src.ops.nn.attention import *
from keras_tensorlet.src.ops.nn.convolution import *
from keras_tensorlet.src.ops.nn.ctc import *
from keras_tensorlet.src.ops.nn.losses import *
from keras_tensorlet.src.ops.nn.normalization import *
from keras_tensorlet.src.ops.nn.patches import *
from keras_tensorlet.src.ops.nn.pooling import *
