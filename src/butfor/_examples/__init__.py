"""Worked examples that `butfor serve` offers. The core never imports them by name.

An example is a package with `TITLE` and `SUMMARY`, a module `actions` with a table `ACTIONS`, and a
folder `static` whose `page.js` exports `show(root, investigation)`.
"""
