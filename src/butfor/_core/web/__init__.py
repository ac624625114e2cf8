"""The local web app: it parses a request, calls a public function in a worker, and shows."""
