from keiyaku.cli.main import main

main()
