"""What the inputs are: features, schemas, tables, variants, boxes and expressions."""
