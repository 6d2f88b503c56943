"""Graphs, their import and export, functions and control-flow builders."""
