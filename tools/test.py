"""The same as ``fsl test``."""

import sys

from fsl_plugins.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
