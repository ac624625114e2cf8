"""A C or C++ function as a subject."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count, takewhile

from butfor._core.errors import InputError
from butfor._core.programs.c.compiler import STACK_BYTES, Build, compile_module
from butfor._core.programs.c.layout import Argument, Layout, Slot, TextSlot
from butfor._core.programs.c.library import start
from butfor._core.programs.c.program import load_program
from butfor._core.programs.c.sandbox import MAX_TEXT, Instance, TrapError
from butfor._core.programs.exploration import ENDLESS_LOOP, Exploration
from butfor._core.programs.scalar import Scalar, Typed
from butfor._core.programs.subject import (
    RESULT,
    Behavior,
    Cause,
    Input,
    Mention,
    Stop,
    Subject,
    garbage,
    stop_at,
    swayed_by_garbage,
)
from butfor._core.programs.wasm.addresses import evident_values, look_up
from butfor._core.programs.wasm.executor import Executor
from butfor._core.programs.wasm.memory import Memory
from butfor._core.programs.wasm.module import SIZES
from butfor._core.programs.wasm.objects import Kind, Objects
from butfor._core.programs.wasm.operators import Word, as_float, lifted, lowered
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.progress import OnProgress, silent
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan
from butfor._core.smt.ranges import Ranges
from butfor._core.smt.semantics import QUIET_NAN
from butfor._core.smt.terms import FALSE, TRUE, Term, bits, constant, node

_REPLAY_SECONDS = 1.0


class CSubject(Subject):
    replayer = "the compiled program"

    def __init__(
        self,
        build: Build,
        named: Mapping[str, Mention],
        budget: Budget,
        progress: OnProgress = silent,
    ) -> None:
        """Compile."""
        self.name = f"{build.entry} in {build.home.name}"
        content, self.files = compile_module(build, budget, progress)
        with budget.paused():
            self._program = load_program(content, self.name)
        try:
            self._layout = Layout(self._program, named, build.texts[build.home])
        except InputError as error:
            raise InputError(f"{build.home}: {error}") from None
        with self._program.sandbox.limited(Budget()):
            instance = Instance(self._program.sandbox)
            instance.write(0, self._layout.image)
            for address, (_, size) in self._layout.objects.items():
                instance.exported("butfor_global", address, size, Kind.VARIABLE)
            self._image, self._extents = instance.read(), instance.objects
        self._instance: Instance | None = instance
        memory = self._memory({})
        self.inputs = {
            name: Input(
                name, s.type, None if s.required else s.read(memory).detail, s.lasting, s.spare
            )
            for name, s in self._layout.inputs.items()
        }
        fixed = {name: Typed(s.read(memory), s.type) for name, s in self._layout.constants.items()}
        self.constants = {**self._program.debug.enumerators, **fixed}

    @property
    def outputs(self) -> Mapping[str, Scalar] | None:
        results = {name: slot.type for name, slot in self._layout.results.items()}
        return None if self._layout.text_result else results

    def encode(
        self, inputs: Mapping[str, Term], assumed: Term, reads: Collection[str], budget: Budget
    ) -> Behavior:
        program, memory = self._program, self._memory(inputs, self._layout.unset)
        if program.unportable:
            return Behavior({}, (program.unportable,), 0)
        exploration = Exploration(assumed, budget)
        executor = Executor(program.module, exploration, program.library, self._objects())
        end = executor.call(program.entry, start(memory), self._arguments(memory))
        stops = self._unlisted(inputs) + tuple(
            program.stop(h.cause, h.reason, h.trace, h.condition) for h in executor.machine.halts
        )
        behavior = Behavior({}, stops, 0)
        if end is not None:
            behavior = self._behavior(end.memory, end.stack, reads, stops, end.paths)
        places = {term: program.debug.place(at) for term, at in executor.machine.punned.items()}
        return _with_any_nan(behavior, exploration.ranges, places)

    def run(self, inputs: Mapping[str, Term], reads: Collection[str], budget: Budget) -> Behavior:
        program, memory = self._program, self._memory(inputs)
        if stops := (program.unportable,) if program.unportable else self._unlisted(inputs):
            return Behavior({}, stops[:1])
        arguments = list(map(_number, self._arguments(memory)))
        try:
            with program.sandbox.limited(budget):
                # One that has trapped or grown is not used again; the rest is all in its memory.
                instance, self._instance = self._instance or Instance(program.sandbox), None
                instance.write(0, memory.image)
                for address, (size, word) in memory.heap.items():
                    instance.write(address, _number(word).to_bytes(size, "little"))
                result = instance.call(program.slot, arguments)
                after = Memory(instance.read(), STACK_BYTES)
                self._instance = instance if after.size == memory.size else None
        except TrapError as trap:
            return Behavior({}, (program.stop_of(trap, self._objects()),))
        return self._behavior(after, [] if result is None else [result], reads, (), 1)

    def replay(
        self, inputs: Mapping[str, Term], reads: Collection[str], budget: Budget
    ) -> Behavior:
        return self._replay(inputs, reads, budget, budget.portion(0.25, at_most=_REPLAY_SECONDS))

    def replay_all(
        self, scenarios: Iterable[Mapping[str, Term]], reads: Collection[str], budget: Budget
    ) -> list[Behavior]:
        """A proof rests on these, so their formulas get the time that they need."""
        waiting = takewhile(lambda _: not budget.spent, scenarios)
        return [self._replay(inputs, reads, budget, budget.portion(0.8)) for inputs in waiting]

    def _replay(
        self, inputs: Mapping[str, Term], reads: Collection[str], budget: Budget, own: Budget
    ) -> Behavior:
        """Only the formulas show a read of uninitialized memory, or an overrun in a library."""
        encoded = self.encode(inputs, TRUE, reads, own)
        stop = (stop := stop_at(encoded, {})) and replace(stop, condition=TRUE)
        if stop and (stop.cause is Cause.UNDESCRIBED or stop.reason == ENDLESS_LOOP):
            return Behavior({}, (stop,))
        if reason := swayed_by_garbage(encoded, TRUE, budget.limited(_REPLAY_SECONDS)):
            return Behavior({}, (Stop(Cause.UNDESCRIBED, reason),))
        run = self.run(inputs, reads, budget)
        if stop and stop.cause is Cause.LIMIT:
            return replace(run, doubt=str(stop))
        return Behavior({}, (stop,)) if stop and not run.stops else run

    def _objects(self) -> Objects:
        return Objects(self._extents, self._layout.objects)

    def _unlisted(self, inputs: Mapping[str, Term]) -> tuple[Stop, ...]:
        """Return a stop for each string that is none of the texts that the case names."""
        slots = ((name, self._layout.inputs[name]) for name in inputs)
        tests = {name: x.is_other(inputs[name]) for name, x in slots if isinstance(x, TextSlot)}
        reason = "{0} can be a text that the case does not list: assume {0} in [...]"
        return tuple(
            Stop(Cause.UNDESCRIBED, reason.format(name), None, test)
            for name, test in tests.items()
            if test is not FALSE
        )

    def _memory(self, inputs: Mapping[str, Term], unset: Mapping[int, str] | None = None) -> Memory:
        memory = Memory(self._image, STACK_BYTES, unset)
        for name, term in inputs.items():
            self._layout.inputs[name].write(memory, term)
        return memory

    def _arguments(self, memory: Memory) -> list[Word]:
        def word(argument: Argument, kind: int) -> Word:
            if not argument.size:
                return argument.address
            held = lifted(memory.load(argument.address, argument.size), 8 * argument.size)
            return lowered(f.resize(held, 8 * SIZES[kind], signed=argument.signed))

        return list(map(word, self._layout.arguments, self._program.entry.signature.parameters))

    def _behavior(
        self,
        memory: Memory,
        returned: Sequence[Word],
        reads: Collection[str],
        stops: tuple[Stop, ...],
        paths: int,
    ) -> Behavior:
        layout = self._layout
        for word, kind in zip(returned, self._program.entry.signature.results, strict=True):
            memory.store(layout.result_address, SIZES[kind], word)
        slots: dict[str, Slot] = {**layout.results, **{name: layout.inputs[name] for name in reads}}
        outputs = {name: Typed(slot.read(memory), slot.type) for name, slot in slots.items()}
        if layout.text_result:
            text = _text(memory, lifted(returned[0], 8 * self._program.module.pointer_size))
            if text is None:
                stop = Stop(Cause.UNMODELED, "it returns text that it builds from a varied input")
                return Behavior({}, (*stops, stop), paths)
            outputs[RESULT] = text
        return Behavior(outputs, stops, paths)


def _number(word: Word) -> int:
    return word if isinstance(word, int) else int(Plan(word).at({}))


def _with_any_nan(
    behavior: Behavior, ranges: Ranges, places: Mapping[Term, str | None]
) -> Behavior:
    """Let a NaN whose bits are used as such have any sign and payload. Zeros give the usual one."""
    keys = count()

    def change(term: Term, rebuilt: Term) -> Term:
        if term.operator != "to_bits" or not ranges[term.operands[0]].nan:
            return rebuilt
        reason = "it reads the bytes of a NaN, which differ between machines"
        reason = f"{place}: {reason}" if (place := places.get(term)) else reason
        usual = constant(QUIET_NAN[term.sort.width], term.sort)
        other = f.apply("bvxor", garbage(f"NaN {next(keys)}", term.sort, reason), usual)
        pattern = f.ite(f.apply("fp.isNaN", as_float(other)), other, usual)
        # Not `f.ite`, which would pick between the two as floats, and so lose the payload.
        return node("ite", term.sort, (f.apply("fp.isNaN", as_float(rebuilt)), pattern, rebuilt))

    return behavior.with_terms(f.rewrite(behavior.terms, change))


def _text(memory: Memory, pointer: Term) -> Typed | None:
    """Read a pointer to characters as a label, if it is one of a few fixed strings."""
    texts: dict[int, str | None] = {}
    for address in evident_values(pointer, {}, Ranges({})) or ():
        found = bytearray()
        while address and len(found) < MAX_TEXT and (byte := memory.load(address + len(found), 1)):
            if not isinstance(byte, int):
                return None
            found.append(byte)
        texts[address] = found.decode(errors="replace") if address else None
    if not texts:
        return None
    labels = list(dict.fromkeys(texts.values()))
    code = look_up(pointer, list(texts), lambda at: constant(labels.index(texts[at]), bits(32)))
    return Typed(code, Scalar.one_of(list(labels), "text", closed=False))
