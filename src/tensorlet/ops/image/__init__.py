"""The ops that decode, resample and annotate images."""
