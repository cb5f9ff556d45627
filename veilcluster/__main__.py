from veilcluster.cli import main

main()
