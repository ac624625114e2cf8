/* Keeps pointers within their objects when a program is really run.
 *
 * `bounds.py` surrounds each object with a margin, and inserts the calls to these functions. The
 * symbolic executor never runs them: `objects.py` does the same on terms. */
#include <stddef.h>
#include <stdint.h>

#define HOOK __attribute__((noinline, weak)) /* so that no call to one is optimized away */
#define EXPORTED(name) __attribute__((export_name(#name))) name
#define PAGE 65536
#define MOST_LOCALS 4096

/* In the order of `Kind` and `Fault` in objects.py. */
enum { VARIABLE, CONSTANT, ALLOCATED };
enum { NONE, DOUBT, OUTSIDE, GONE, READ_ONLY, BAD_FREE, FULL };

typedef struct { char *start; size_t size, kind; } Object;

/* What the host reads. `objects` are sorted, and `subject` is an object's start or a text. */
struct { const char *unportable; size_t fault; const char *subject; Object *objects; size_t count; }
    butfor_state;

static Object locals[MOST_LOCALS]; /* from the highest address down, as the stack grows */
static size_t depth, capacity;
static uintptr_t next, limit;
static int filling; /* of new memory, by which the host tells what the start-up leaves unset */

extern char __stack_high;
void __wasm_call_ctors(void);
void EXPORTED(_initialize)(void) { __wasm_call_ctors(); }
void EXPORTED(butfor_fill)(int byte) { filling = byte; }
void *EXPORTED(butfor_locate)(void) { return &butfor_state; }

static _Noreturn void stop(size_t fault, const char *subject) {
  butfor_state.fault = fault;
  butfor_state.subject = subject;
  __builtin_trap();
}

HOOK void butfor_doubt(int holds, const char *text) {
  if (holds) stop(DOUBT, text);
}

/* Memory is never used twice, so a pointer to what was freed stays recognizable. */
static char *fresh(size_t size) {
  if (size > SIZE_MAX / 4) stop(FULL, 0);
  size_t needed = (size + 2 * MARGIN + 15) / 16 * 16;
  if (needed > limit - next) {
    size_t pages = (needed + PAGE - 1) / PAGE, before = __builtin_wasm_memory_grow(0, pages);
    if (before == SIZE_MAX) stop(FULL, 0);
    next = before * PAGE;
    limit = next + pages * PAGE;
  }
  next += needed;
  return (char *)(next - needed + MARGIN);
}

void EXPORTED(butfor_global)(char *start, size_t size, size_t kind) {
  size_t at = butfor_state.count++;
  if (at == capacity) {
    capacity = capacity ? 2 * capacity : 256;
    Object *larger = (Object *)fresh(capacity * sizeof(Object));
    butfor_state.objects = __builtin_memcpy(larger, butfor_state.objects, at * sizeof(Object));
  }
  Object *objects = butfor_state.objects;
  for (; at && objects[at - 1].start > start; at--) objects[at] = objects[at - 1];
  objects[at] = (Object){start, size, kind};
}

static int is_near(const Object *object, const char *address) {
  return (uintptr_t)address - (uintptr_t)object->start + MARGIN < object->size + 2 * MARGIN;
}

static Object *find(const char *address) {
  if (address < &__stack_high) {
    for (size_t at = depth; at-- && locals[at].start - MARGIN <= address;)
      if (is_near(&locals[at], address)) return &locals[at];
    return 0;
  }
  size_t low = 0, high = butfor_state.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (butfor_state.objects[middle].start - MARGIN <= address) low = middle + 1;
    else high = middle;
  }
  return low && is_near(&butfor_state.objects[low - 1], address) ? &butfor_state.objects[low - 1] : 0;
}

HOOK void butfor_local(char *start, size_t size) {
  if (depth == MOST_LOCALS) stop(FULL, 0);
  locals[depth++] = (Object){start, size, VARIABLE};
}

HOOK void butfor_leave(const char *highest, const char *returned) {
  for (; depth && locals[depth - 1].start <= highest; depth--)
    if (is_near(&locals[depth - 1], returned)) stop(GONE, returned);
}

HOOK void butfor_move(const char *from, const char *to) {
  Object *object = find(from);
  if (object && !is_near(object, to)) stop(OUTSIDE, object->start);
}

/* The byte before an allocated object says whether it has been freed. */
HOOK void butfor_use(const char *address, size_t size, int writes) {
  if (!size) return;
  if (address < (char *)__builtin_frame_address(0)) stop(GONE, address);
  Object *object = find(address);
  if (!object) return;
  size_t offset = (uintptr_t)address - (uintptr_t)object->start;
  if (offset > object->size || size > object->size - offset) stop(OUTSIDE, object->start);
  if (object->kind == ALLOCATED && object->start[-1]) stop(GONE, object->start);
  if (object->kind == CONSTANT && writes) stop(READ_ONLY, object->start);
}

HOOK void *butfor_allocate(size_t size) {
  char *start = fresh(size);
  butfor_global(start, size, ALLOCATED);
  return filling ? __builtin_memset(start, filling, size) : start;
}

/* With `frees`, the object is gone afterwards. */
HOOK size_t butfor_allocated_size(char *start, int frees) {
  Object *object = find(start);
  if (!object || object->start != start || object->kind != ALLOCATED || start[-1])
    stop(BAD_FREE, start);
  start[-1] = frees;
  return object->size;
}
