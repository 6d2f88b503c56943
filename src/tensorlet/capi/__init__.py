"""TensorFlow's and Lite's C APIs: a native shim, and the Python that it calls."""
