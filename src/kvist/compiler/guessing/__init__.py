"""Second-guessing a small model from the request's English wording.

These rules catch many of its slips, and now and then overrule a right script. A larger model makes
too few slips for that to pay, so none of this is applied to it.
"""
