"""TensorFlow's two checkpoint formats: V2 (an index and data shards) and the older V1."""
