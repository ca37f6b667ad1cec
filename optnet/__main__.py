from optnet.cli.app import main

main()
