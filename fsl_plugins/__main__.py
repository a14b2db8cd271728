"""``python -m fsl_plugins`` is the ``fsl`` command."""

from .cli import main

raise SystemExit(main())
