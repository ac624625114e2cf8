"""Rows in the user's own values, many at a time."""

from dataclasses import dataclass

import numpy as np

from butfor._core.space.schema import Feature, Floats, Indices, Rows, Schema, Value

Individual = dict[str, Value | None]


@dataclass(frozen=True, eq=False)
class Describer:
    """Describes the individuals of a table. Texts have a describer of their own."""

    schema: Schema

    def individuals(self, rows: Rows) -> list[Individual]:
        columns = map(_values, self.schema.features, rows.T)
        names = self.schema.names
        return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]

    def recorded(self, real: Rows, places: Indices) -> list[Individual]:
        """Describe some of the real rows."""
        return self.individuals(real[places])

    def labels(self, rows: Rows) -> list[str] | None:
        """Say what kind each row is of, where conditions on features could not."""
        return None


def _values(feature: Feature, codes: Floats) -> list[Value | None]:
    distinct, places = np.unique(codes, return_inverse=True)
    values = [feature.value(code) for code in distinct.tolist()]
    return [values[place] for place in places.tolist()]
