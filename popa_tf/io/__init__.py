"""Writing files: atomic writes, named arrays, tables, and output directories."""
