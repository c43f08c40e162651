from asyncmr.cli import main

main()
