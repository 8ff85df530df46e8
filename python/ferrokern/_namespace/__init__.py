"""The functions of the Array API standard that are composed from the native module's primitives.

Each is written for `fk.Array`, and `operands.any_kind` lets it take the arrays of other libraries.
"""
