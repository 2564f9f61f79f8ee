"""The user's settings. Every key is optional."""

from backport.config.load import load_config
from backport.config.schema import Config

__all__ = ["Config", "load_config"]
