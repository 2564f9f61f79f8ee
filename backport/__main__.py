from backport.cli import main

main(prog_name="backport")
