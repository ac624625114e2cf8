"""Adds the checks that keep each pointer within the object that it was made from.

Every object gets a margin on both sides, and is registered when it comes to be. Arithmetic may take
a pointer into the margin and no further, so an address always tells which object it belongs to. A
read or a write must lie in the object itself. `runtime/objects.c` makes the checks.
"""

import re
from collections.abc import Iterator, Mapping

from butfor._core.programs.c.ir import NAME, Function, Instruction, Unit, split, type_of, value_of
from butfor._core.programs.wasm.objects import MARGIN, Kind

_GLOBAL = re.compile(rf"(@{NAME}) = ((?:[\w()]+ )*?)(global|constant) (.*)")
_TRAILER = re.compile(r'section "[^"]*"|comdat(\(.*\))?|align \d+|!\w+ !\d+')
_COPIES = ("@llvm.memcpy.", "@llvm.memmove.", "@llvm.memset.")


def add_checks(unit: Unit) -> list[str]:
    """Instrument a unit. Return the instructions that register its globals."""
    registering, variables = [], {}
    for index, line in enumerate(unit.lines):
        found = _GLOBAL.match(line)
        if not found or re.search("extern|appending", found[2]):
            continue
        name, linkage, constancy, rest = found.groups()
        trailers = []
        while _TRAILER.fullmatch((parts := rest.rpartition(", "))[2]):
            rest = parts[0]
            trailers += [] if parts[2].startswith("section") else [parts[2]]
        # The margin after one global is also the one before the next.
        kind, gap = type_of(rest), f"[{2 * MARGIN} x i8]"
        padded = f"<{{ {kind}, {gap} }}> <{{ {rest}, {gap} zeroinitializer }}>"
        unit.lines[index] = ", ".join([f"{name} = {linkage}{constancy} {padded}", *trailers[::-1]])
        role = Kind.CONSTANT if constancy == "constant" else Kind.VARIABLE
        arguments = f"ptr {name}, {_size(unit, kind)}, {unit.word} {role.value}"
        registering.append(f"  call void @butfor_global({arguments})")
        if role is Kind.VARIABLE:
            variables[name] = kind
    # The margin before the first global of each segment. Reading it keeps it in the program.
    ones = f'c"{"1" * MARGIN}"'
    leads = [("constant", ones), ("global", ones), ("global", "zeroinitializer")]
    first = next((i for i, line in enumerate(unit.lines) if line.startswith("@")), len(unit.lines))
    for index, (constancy, content) in enumerate(leads):
        lead = f"@butfor.lead{index} = internal {constancy} [{MARGIN} x i8] {content}"
        unit.lines.insert(first, lead)
        registering.append(f"  %lead{index} = load volatile i8, ptr @butfor.lead{index}")
    for function in unit.functions:
        _check_function(unit, function, variables)
    return registering


def _size(unit: Unit, kind: str) -> str:
    return f"{unit.word} ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to {unit.word})"


def _check_function(unit: Unit, function: Function, variables: Mapping[str, str]) -> None:
    _copy_structs(unit, function)
    allocas = {one.name: one for one in function.body if one.opcode == "alloca"}
    kinds = {name: one.operands[0] for name, one in allocas.items() if len(one.operands) == 1}
    pointed_to = set[str]()
    for one in function.body:
        uses, stops = list(one.uses), len(one.before)  # which come first, as they explain more
        if access := one.access:
            kind, address = access
            if kinds.get(address, variables.get(address)) == kind:  # a variable, by its own name
                uses.remove(address)
            elif not one.is_sanitizers:
                writes = f"i32 {int(one.opcode == 'store')}"
                one.before.append(one.call("use", f"ptr {address}", _size(unit, kind), writes))
        pointed_to.update(uses)
        one.before[stops:stops] = _checks_before(one)
        if one.opcode == "getelementptr" and {*map(value_of, one.operands[2:])} - {"0"}:
            one.after.append(one.call("move", one.operands[1], f"ptr {one.name}"))
    watched = [one for name, one in allocas.items() if name in pointed_to]
    for one in watched:
        _give_margins(unit, one)
    # The stack grows down, so the first local is the highest, and a later array is below them all.
    is_fixed = bool(watched) and watched[0].name in kinds
    if watched and not is_fixed:
        function.body[0].after.append("  %butfor.top = call ptr @llvm.stacksave.p0()")
    highest = f"ptr {watched[0].name if is_fixed else '%butfor.top'}"
    for one in function.body if watched else ():
        if one.opcode == "ret":
            returned = one.operands[0] if one.operands[0].startswith("ptr ") else "ptr null"
            one.before.append(one.call("leave", highest, returned))
        elif one.callee.startswith("@llvm.stackrestore"):
            one.before.append(one.call("leave", one.operands[0], "ptr null"))


def _checks_before(one: Instruction) -> Iterator[str]:
    for found in re.finditer(r"getelementptr [\w ]*\(", "" if one.opcode == "phi" else one.rest):
        parts = list(split(one.rest[found.end() :]))  # arithmetic that the compiler has done
        if re.fullmatch(f"ptr @{NAME}", parts[1] if parts[1:] else "") and not one.is_sanitizers:
            yield one.call("move", parts[1], f"ptr {found[0]}{', '.join(parts)})")
    if one.callee.startswith(_COPIES):
        for index, operand in enumerate(one.operands[:2]):
            if operand.startswith("ptr "):
                address, writes = f"ptr {value_of(operand)}", f"i32 {int(not index)}"
                yield one.call("use", address, one.operands[2], writes)


def _copy_structs(unit: Unit, function: Function) -> None:
    """Move each struct that is passed by value into a local, which can have margins."""
    for parameter in function.parameters:
        if found := re.search(r"byval\((.*)\) align (\d+) (%[a-zA-Z_][\w.]*)$", parameter):
            kind, alignment, name = found.groups()
            function.head = function.head.replace(f"{parameter},", f"{parameter}.given,", 1)
            function.head = function.head.replace(f"{parameter})", f"{parameter}.given)", 1)
            copy = f"ptr {name}, ptr {name}.given, {_size(unit, kind)}, i1 false"
            function.body[1:1] = [
                Instruction.read(f"  {name} = alloca {kind}, align {alignment}"),
                Instruction.read(f"  call void @llvm.memcpy.p0.p0.{unit.word}({copy})"),
            ]


def _give_margins(unit: Unit, alloca: Instruction) -> None:
    word, (kind, *count), stem = unit.word, alloca.operands, f"%butfor.{id(alloca)}"
    stated = re.search(r", align (\d+)", alloca.rest)
    alignment = int(stated[1]) if stated else 16
    lead, size = max(MARGIN, alignment), _size(unit, kind)
    whole = f"<{{ [{lead} x i8], {kind}, [{MARGIN} x i8] }}>"
    if count:
        alloca.before += [
            f"  {stem}.size = mul {size}, {value_of(count[0])}",
            f"  {stem}.all = add {word} {stem}.size, {lead + MARGIN}",
        ]
        size, whole = f"{word} {stem}.size", f"i8, {word} {stem}.all"
    alloca.text = f"  {stem} = alloca {whole}, align {alignment}"
    alloca.after += [
        f"  {alloca.name} = getelementptr inbounds i8, ptr {stem}, i32 {lead}",
        alloca.call("local", f"ptr {alloca.name}", size),
    ]
