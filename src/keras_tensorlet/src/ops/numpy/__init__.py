"""NumPy's functions, with Keras's dtypes."""

from keras_tensorlet.src.ops.numpy.arranging import *
from keras_tensorlet.src.ops.numpy.creation import *
from keras_tensorlet.src.ops.numpy.elementwise import *
from keras_tensorlet.src.ops.numpy.indexing import *
from keras_tensorlet.src.ops.numpy.products import *
from keras_tensorlet.src.ops.numpy.reductions import *
