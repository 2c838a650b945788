strategy: W
