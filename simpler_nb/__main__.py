import sys

from simpler_nb.cli import main

sys.exit(main())
