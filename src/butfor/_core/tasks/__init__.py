"""One module for each public function; it combines engines and returns a frozen result."""
