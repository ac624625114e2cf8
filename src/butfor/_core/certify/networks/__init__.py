"""The bounder of dense networks and linear models. docs/method.md explains the method.

Once for each question, in NumPy: `lowering` turns the graph into layers, `axes` numbers each
feature's values, and `network`, `domain` and `question` pack them into arrays.

For each box, in Numba: `grid` places knots; `forward`, `units` and `backward` reduce the network to
its unstable units; `margin` bounds its rounding; `heads` finds `tables` that are positive only
where an outcome is certain; `shares` counts them; and `box` runs those steps in order.
"""
