from seqarena.cli.main import main

main()
