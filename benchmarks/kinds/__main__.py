from benchmarks.kinds.run import main

main()
