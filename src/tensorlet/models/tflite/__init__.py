"""Loads a .tflite file, by translating its operators into a graph's."""

from tensorlet.models.tflite.loader import load_tflite

__all__ = ["load_tflite"]
