"""The bounder of dense networks and linear models. docs/method.md explains the method.

Once for each question, in NumPy: `lowering` turns the graph into layers, `axes` numbers each
feature's values, and `network` and `domain` pack them into arrays. `job` adds the workspace.

For each box, in Numba: `grid` places knots; `forward`, `units` and `backward` reduce the network to
its unstable units; `heads` finds `tables` that are positive only where an outcome is certain;
`shares` counts them; and `box` runs those steps in order.
"""
