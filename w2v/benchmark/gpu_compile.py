from benchmarks.gpu.compile import main

if __name__ == "__main__":
    main()
