"""Heuristics that compare a small model's program with the English words of the request.

They catch many of a small model's mistakes, and now and then overrule a correct script. A larger
model makes too few mistakes for that to pay, so none of this is applied to it.

Start at `lints`, whose findings lead to another attempt, or `repairs`, which fixes a program
without one. The package imports the compiler's `keywords` and `analysis`, `scripts` and `language`.
"""
