"""Tables and FASTA in, models in and out."""
