"""Data made ready for the engine: a few rows, an array in memory, blocks on disk, or a GPU's."""
