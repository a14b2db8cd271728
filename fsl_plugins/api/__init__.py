"""One call for each command. Each module is imported on first use, by `fsl_plugins`."""
