"""Dynamic regions: nodes on strings, or on shapes that depend on data, as one native call."""
