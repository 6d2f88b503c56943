"""The .tflite file format, from bytes to plain data."""
