"""The command line: one thin module for each command. Heavy imports wait until one runs."""
