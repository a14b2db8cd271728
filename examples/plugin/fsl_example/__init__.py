"""An example plug-in. Importing it registers its components."""

from . import attention, backbone, dataset, head

__all__ = ["attention", "backbone", "dataset", "head"]
