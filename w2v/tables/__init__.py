"""The rows of W and V: the memory that holds them, and the buckets that n-grams are hashed into."""
