"""`python -m markovia`."""

from markovia.cli import main

if __name__ == "__main__":
    main()
