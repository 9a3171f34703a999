from reproduce.cli import main

main(prog_name="reproduce")
