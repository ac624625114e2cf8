"""Worked examples that `butfor serve` offers. The core never imports them by name.

An example is a package whose `KIND` describes it, as `web.kinds.registry` does butfor's own.
"""
