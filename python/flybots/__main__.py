import sys

from flybots.cli.main import main

sys.exit(main())
