"""Compilers: from what a person wrote to a program."""
