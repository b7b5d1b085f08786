"""The entry point of the `fastroc` command, and of `python -m fastroc`."""

import sys


def run() -> None:
    """Run the command. If it cannot even be imported, exit with 3 and not with Python's 1, which is a missed rule."""
    try:
        from fastroc.cli import main
    except Exception as error:
        try:
            print(f"Unexpected failure: {type(error).__name__}: {error}", file=sys.stderr)
        finally:
            sys.exit(3)
    main(prog_name="fastroc")


if __name__ == "__main__":
    run()
