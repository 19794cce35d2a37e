"""Another name for `python -m annealtree.report`."""

from annealtree.report.command import main

if __name__ == "__main__":
    main()
