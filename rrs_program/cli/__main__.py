from rrs_program.cli import main

main()
