"""Bounds a model without trees, from format 2 on. Start at `shares`.

For each box, `digits` lays out tables whose terms are `bundles`. For each variant, `kinks` rewrites
the network over its unstable units, `slopes` draws lines beside them, and `branches` finds tables
that are all positive only where a lead is. Those wait in `pools`, which `pairs` counts.

Every constant here is part of the format, since another would confirm other claims.
"""
