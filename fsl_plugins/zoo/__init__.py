"""The model zoo: its index, downloads, and the small weights that ship in the package."""

from .files import download_model, load_model, model_path
from .index import Entry, list_models

__all__ = ["Entry", "download_model", "list_models", "load_model", "model_path"]
