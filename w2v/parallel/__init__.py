"""How several workers exchange their changes to the tables, and merge them."""
