"""The records that everything else makes or reads: Program, Trace, Dump, Accesses and Message."""
