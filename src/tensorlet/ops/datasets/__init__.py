"""The ops of `tf.data`: datasets, which are variants, and iterators, which are resources."""
