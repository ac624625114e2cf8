"""Memory as the cells that were written, over a fixed image. A cell keeps its word whole."""

from collections.abc import Iterator, Mapping

from butfor._core.programs.subject import garbage
from butfor._core.programs.wasm.objects import Extent
from butfor._core.programs.wasm.operators import Word, lifted, lowered
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FALSE, Term, bits

Cell = tuple[int, Word]  # its size in bytes, and its value


class Memory:
    """Cells never overlap. The stack lies below `stack_top`; it and the heap have no image."""

    __slots__ = ("heap", "image", "locals", "size", "stack", "stack_top", "unset")

    def __init__(
        self, image: bytes, stack_top: int, unset: Mapping[int, str] | None = None
    ) -> None:
        """`unset` has the bytes of the image that mean nothing, each with a reason to give."""
        self.unset = unset or {}
        self.image, self.stack_top, self.size = image, stack_top, len(image)
        self.stack: dict[int, Cell] = {}
        self.heap: dict[int, Cell] = {}
        self.locals: tuple[Extent, ...] = ()  # the stack's objects, from the highest down

    def copy(self) -> "Memory":
        twin = Memory(self.image, self.stack_top, self.unset)
        twin.size, twin.stack, twin.heap = self.size, self.stack.copy(), self.heap.copy()
        twin.locals = self.locals
        return twin

    def cells_at(self, address: int) -> dict[int, Cell]:
        return self.stack if address < self.stack_top else self.heap

    def load(self, address: int, size: int) -> Word:
        cell = self.cells_at(address).get(address)
        if cell and cell[0] == size:
            return cell[1]
        (done, word), *rest = self.pieces(address, size)
        for length, piece in rest:
            if isinstance(word, int) and isinstance(piece, int):
                word |= piece << 8 * done
            else:
                word = f.concat(lifted(piece, 8 * length), lifted(word, 8 * done))
            done += length
        return word

    def pieces(self, address: int, size: int) -> Iterator[Cell]:
        """Yield a stretch as cells, cut only where its own are, or into eight bytes."""
        cells, end = self.cells_at(address), address + size
        while address < end:
            if (start := _covering(cells, address)) is not None:
                length = min(end, start + cells[start][0]) - address
                yield length, part(cells[start][1], address - start, length)
            else:
                most = min(8, end - address)
                length = next((n for n in range(1, most) if address + n in cells), most)
                if unset := self.unset:
                    others = (
                        n for n in range(length) if unset.get(address + n) != unset.get(address)
                    )
                    length = next(others, length)
                yield length, self._untouched(address, length)
            address += length

    def _untouched(self, address: int, size: int) -> Word:
        if address in self.unset or not self.stack_top <= address < len(self.image):
            return garbage(f"{address}+{size}", bits(8 * size), self.unset.get(address))
        return int.from_bytes(self.image[address : address + size], "little")

    def store(self, address: int, size: int, word: Word) -> None:
        if isinstance(word, Term) and word.operator == "concat":  # fields that moved together
            high, low = word.operands
            if low.sort.width % 8 == 0:
                self.store(address, low.sort.width // 8, lowered(low))
                self.store(address + low.sort.width // 8, high.sort.width // 8, lowered(high))
                return
        cells = self.cells_at(address)
        if cells.get(address, (0,))[0] != size:
            _clear(cells, address, address + size)
        cells[address] = (size, word)

    def release(self, stack_pointer: int) -> None:
        """Forget the frames of calls that have returned."""
        self.stack = {at: cell for at, cell in self.stack.items() if at >= stack_pointer}
        self.leave(stack_pointer - 1)

    def leave(self, highest: int) -> None:
        while self.locals and self.locals[-1].start <= highest:
            self.locals = self.locals[:-1]

    def merge(self, test: Term, other: "Memory") -> None:
        """Keep this memory where `test` holds, and take the other's elsewhere."""
        differing = {
            (address, cell[0])
            for mine, theirs in ((self.stack, other.stack), (self.heap, other.heap))
            for address, cell in mine.items() ^ theirs.items()
        }
        merged = [
            (
                address,
                size,
                pick(test, self.load(address, size), other.load(address, size), 8 * size),
            )
            for address, size in sorted(differing, key=lambda cell: (-cell[1], cell[0]))
        ]
        for cell in merged:
            self.store(*cell)
        self.size = max(self.size, other.size)


def pick(test: Term, then: Word, otherwise: Word, width: int) -> Word:
    if then == otherwise or test.is_constant:
        return otherwise if test is FALSE else then
    return lowered(f.ite(test, lifted(then, width), lifted(otherwise, width)))


def part(word: Word, skipped: int, size: int) -> Word:
    """Return some bytes of a word."""
    if isinstance(word, int):
        return word >> 8 * skipped & (1 << 8 * size) - 1
    return lowered(f.extract(word, 8 * skipped, 8 * size))


def _covering(cells: dict[int, Cell], address: int) -> int | None:
    for start in range(address, address - 8, -1):
        if start in cells:
            return start if start + cells[start][0] > address else None
    return None


def _clear(cells: dict[int, Cell], first: int, end: int) -> None:
    for start in range(first - 7, end):
        if start in cells and start + cells[start][0] > first:
            size, word = cells.pop(start)
            if start < first:
                cells[start] = (first - start, part(word, 0, first - start))
            if start + size > end:
                cells[end] = (start + size - end, part(word, end - start, start + size - end))
