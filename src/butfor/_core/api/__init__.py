"""One thin module for each public function."""
