"""The bounder of dense networks and linear models. docs/method.md explains the method.

Once for each question, in NumPy: `lowering` turns the graph into layers, `axes` numbers each
feature's values, and `network` and `domain` pack them into arrays. `job` adds the workspace.

For each box, in Numba: `grid` places knots; `forward`, `units` and `backward` reduce the network to
its unstable units; `bundles` chooses the terms of the `tables`; `symbols` gives each of those units
a table; `heads` finds tables that are all positive only where an outcome is certain, and `pools`
keeps them; `shares` counts them, by `terms` or by `pairs`; and `box` runs those steps in order.
`halving` says where to cut a box.

A table above a ReLU has at most about half the mean error of the chord. Eight rules for the slopes
of the lower lines are tried at once, and each slope then takes two gradient steps. A branch is made
on the ReLU whose upper line loses most. A protected feature starts as one more dimension of the
box, and is cut into copies only where it causes the most error.
"""
