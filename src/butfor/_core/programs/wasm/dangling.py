"""Pointers to locals whose function has returned. A later call gets the same addresses again."""

from butfor._core.programs.wasm.memory import Memory
from butfor._core.programs.wasm.objects import MARGIN, NULL_PAGE
from butfor._core.programs.wasm.operators import Word, lifted
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FALSE, TRUE, Term, constant, node


class Dangling:
    """When locals end, each word in memory that may point to one is marked.

    Memory has no types, so such a word may be a number after all. A mark therefore keeps its value
    (it is `a ^ 0`, left unsimplified), and matters only if the word is used as an address.
    """

    def __init__(self) -> None:
        self._marks: dict[Term, Term] = {}  # for each term that has a mark, where that is its base
        self._bases: dict[Term, frozenset[int]] = {}

    def where(self, address: Word) -> Term:
        """Say that an address was made from a marked word."""
        return self._where(address) if self._marks and isinstance(address, Term) else FALSE

    def _where(self, term: Term) -> Term:
        if term not in self._marks:
            parts = list(map(self._where, _parts(term)))
            is_pick = term.operator == "ite"
            self._marks[term] = f.ite(term.operands[0], *parts) if is_pick else f.any_of(parts)
        return self._marks[term]

    def end(self, memory: Memory, highest: int, returned: Word, size: int) -> Term:
        """Mark the pointers to locals from one address down, and say that one is returned."""
        ending = [extent for extent in memory.locals if extent.start <= highest]
        if not ending:
            return FALSE
        gone = range(ending[-1].start - MARGIN, ending[0].start + ending[0].size + MARGIN)

        def marked(term: Term) -> Term:
            if not any(base in gone for base in self._bases_of(term, memory.stack_top)):
                return term
            if term.is_constant:
                self._marks[mark := node("bvxor", term.sort, (term, constant(0, term.sort)))] = TRUE
                return mark
            if term not in done:
                parts = map(marked, _parts(term))
                test = term.operands[:1] if term.operator == "ite" else ()
                done[term] = node(term.operator, term.sort, (*test, *parts))
            return done[term]

        done: dict[Term, Term] = {}
        for cells in (memory.stack, memory.heap):
            for at, (length, word) in cells.items():
                if length == size and at >= gone.stop and (isinstance(word, Term) or word in gone):
                    cells[at] = size, marked(lifted(word, 8 * size))
        return self.where(marked(lifted(returned, 8 * size)))

    def _bases_of(self, term: Term, stack_top: int) -> frozenset[int]:
        """Return the constants in an address that lie in the stack."""
        if term.is_constant:
            return frozenset([term.detail] if NULL_PAGE <= term.detail < stack_top else ())
        if term not in self._bases:
            parts = (self._bases_of(part, stack_top) for part in _parts(term))
            self._bases[term] = frozenset().union(*parts)
        return self._bases[term]


def _parts(term: Term) -> tuple[Term, ...]:
    """Return the operands through which a pointer can pass."""
    passes = term.operator in ("ite", "bvadd", "bvsub")
    return term.operands[term.operator == "ite" :] if passes else ()
