"""The private engine. Only the names that `butfor` exports are kept stable."""
