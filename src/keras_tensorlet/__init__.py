"""Keras 3's back end on tensorlet.

Keras imports `keras_tensorlet.src` when `KERAS_BACKEND=tensorlet` and
`KERAS_ALLOW_UNOFFICIAL_BACKEND=1`. It sets the names of the modules and functions in there.
"""
