from streamjob.cli.main import main

main()
