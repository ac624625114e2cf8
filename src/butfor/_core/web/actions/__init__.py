"""What a worker does for a page. `kinds` names each function."""
