"""`tf.data`. It only builds the ops of `ops/datasets`, which a loaded model's datasets use too."""
