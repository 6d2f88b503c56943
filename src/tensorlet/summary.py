"""Event files for TensorBoard: graphs, scalars, histograms, images and text."""

from tensorlet.formats.events import FileWriter, read_events

__all__ = ["FileWriter", "read_events"]
