"""The program language: data, parser, printer, checker and evaluation. All of it is pure."""
