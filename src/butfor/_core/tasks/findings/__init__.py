"""What audit, prove and search all find: witnesses, people, groups and rates."""
