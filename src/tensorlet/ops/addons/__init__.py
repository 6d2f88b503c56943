"""The ops of TensorFlow Addons that inference graphs hold."""
