"""Fault evidence and CI-history replay over one immutable store. `coleman_core.api` is the public interface."""

__version__ = "0.3.0"
