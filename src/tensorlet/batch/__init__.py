"""Scores files of rows or pictures into a folder of parts. `job.Job` ties it together."""
