"""Scores files of rows or images into a folder of parts. `job.Job` ties it together."""
