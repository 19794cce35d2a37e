"""Write the report: `python -m annealtree.report --data FILE --target COLUMN`."""

from annealtree.report.command import main

if __name__ == "__main__":
    main()
