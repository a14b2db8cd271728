"""The shipped configs, installed as ``fsl_plugins.configs``."""
