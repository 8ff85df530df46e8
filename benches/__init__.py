"""The developers' benchmark: the rows of `ferrokern bench` and many more, held to their targets.

Run it with `make bench`. README.md describes the files and the method.
"""
