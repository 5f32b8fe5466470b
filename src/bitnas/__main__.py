from bitnas.cli import main

main()
