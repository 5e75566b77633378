"""`python -m queuegym`: the `queuegym` command."""

from queuegym.scripts.main import main

if __name__ == "__main__":
    main()
