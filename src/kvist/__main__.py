from kvist.cli import main

raise SystemExit(main())
