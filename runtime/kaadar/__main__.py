from kaadar.cli import main

main(prog_name="kaadar")
