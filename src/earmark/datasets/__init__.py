"""Labelled audio, from the user's files to the clips that a model is fitted and scored on.

Reading flows one way: `inventory` finds the label files, `formats` reads them, `placement` puts
their labels on the audio, `join` adds class folders and metadata, and `load` makes clips. Then
come `groups`, `splits` and the `audit`.
"""
