"""Closures for several test files. Each is compiled for each dtype, so few should serve."""

import ferrokern as fk

fused = fk.elementwise("|a, b, c| (a * b + c).maximum(0.0)")
divide = fk.elementwise("|a, b| a / b")
digits = fk.elementwise("""
    |a, b, c, d, e, f, g, h| {
        // A block, with a comment and commas | and a bar.
        [a, b, c, d, e, f, g, h].into_iter().fold(0, |number, digit| 10 * number + digit)
    }
""")

norm2 = fk.reduction(map="|x| x * x", combine="|a, b| a + b", identity=0)
least_negated = fk.reduction(map="|x| -x", combine="|a, b| a.minimum(b)", identity=float("inf"))
checked_sum = fk.reduction(
    map='|x| { assert!(x >= 0, "negative"); x }', combine="|a, b| a + b", identity=0
)
