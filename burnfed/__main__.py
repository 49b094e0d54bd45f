from burnfed.cli.main import main

main()
