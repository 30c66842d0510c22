"""Binary array formats (NumPy, HDF5 and MATLAB), read lazily as `StoredArray`s."""
