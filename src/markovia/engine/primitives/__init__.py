"""What kernels are written in: vectors of lanes, tiles of memory, and the door to the compiler."""
