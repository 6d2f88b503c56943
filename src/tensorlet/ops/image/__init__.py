"""The ops that decode, resample and annotate pictures."""
