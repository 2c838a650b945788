from benchmarks.gpu.staleness import main

if __name__ == "__main__":
    main()
