"""The extensions of data files. They stand apart, because the command line needs them before it imports NumPy."""

IMAGES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")
SOUND = (".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".aif", ".aiff", ".wma", ".amr")
JSON_LINES = (".jsonl", ".ndjson")
LITTER = ("thumbs.db", "desktop.ini")
"""Whole names, of what Windows leaves in folders."""
ONLY_DATA = (*IMAGES, *SOUND, *JSON_LINES, ".npy", ".npz", ".csv", ".tsv", ".txt", ".md")
"""No model, gate file or saved result has one of these."""
