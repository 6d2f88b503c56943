"""The private ops of .tflite models, which give the bits of LiteRT's reference kernels."""
