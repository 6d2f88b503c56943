"""What `keras.ops` calls. Keras has its own code for each function that is left out here."""

from keras_tensorlet.src.ops import core as core
from keras_tensorlet.src.ops import image as image
from keras_tensorlet.src.ops import linalg as linalg
from keras_tensorlet.src.ops import math as math
from keras_tensorlet.src.ops import nn as nn
from keras_tensorlet.src.ops import numpy as numpy
from keras_tensorlet.src.ops.core import *
