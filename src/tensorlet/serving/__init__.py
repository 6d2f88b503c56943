"""A server for the clients of TensorFlow Serving. `server.run` starts it."""
