"""`python -m fastroc` runs the command."""

from fastroc.cli import main

if __name__ == "__main__":
    main(prog_name="fastroc")
