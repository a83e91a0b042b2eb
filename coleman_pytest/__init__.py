"""The pytest plug-in. It runs in the tested environment, so it needs only pytest 7 and Python 3.10."""

__version__ = "0.3.0"
