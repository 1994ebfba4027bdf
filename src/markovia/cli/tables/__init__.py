"""Read tables and FASTA, and write tables."""
