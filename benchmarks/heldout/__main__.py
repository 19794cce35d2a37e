from benchmarks.heldout.run import main

main()
