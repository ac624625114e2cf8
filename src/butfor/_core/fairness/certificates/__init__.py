"""Makes a certificate: a partition of the domain that is fine enough for the checker to bound."""
