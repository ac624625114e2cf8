"""How work runs: budgets, progress, files and the executor seam."""
