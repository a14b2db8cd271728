"""The same as ``fsl train``."""

import sys

from fsl_plugins.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
