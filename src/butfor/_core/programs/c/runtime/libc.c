/* The functions of the C library that must behave as glibc's do, or must do nothing.
 *
 * The others come from the compiler's own sources. One whose result C leaves open, such as rand,
 * is in neither place, so that a call to it gives no decision. */
#include <stddef.h>

#define WEAK __attribute__((weak)) /* a program may have its own */

void butfor_doubt(int holds, const char *text);
void butfor_use(const void *address, size_t size, int writes);
void *butfor_allocate(size_t size);
size_t butfor_allocated_size(void *start, int frees);

WEAK void *malloc(size_t size) { return butfor_allocate(size); }

WEAK void *aligned_alloc(size_t alignment, size_t size) {
  butfor_doubt(alignment > 16, "it asks for memory that is aligned to more than 16 bytes");
  return butfor_allocate(size);
}

WEAK void *calloc(size_t count, size_t size) {
  if (__builtin_mul_overflow(count, size, &size)) return 0;
  return __builtin_memset(butfor_allocate(size), 0, size);
}

WEAK void free(void *start) {
  if (start) butfor_allocated_size(start, 1);
}

WEAK void *realloc(void *start, size_t size) {
  if (!start) return butfor_allocate(size);
  size_t before = butfor_allocated_size(start, 0);
  void *moved = 0;
  if (size) moved = __builtin_memcpy(butfor_allocate(size), start, before < size ? before : size);
  free(start);
  return moved;
}

/* Comparisons give the difference of the bytes, and not just its sign. */
static int compare(const void *left, const void *right, size_t most, int is_text) {
  for (const unsigned char *a = left, *b = right; most; most--, a++, b++) {
    butfor_use(a, 1, 0);
    butfor_use(b, 1, 0);
    if (*a != *b) return *a - *b;
    if (is_text && (!*a || !*b)) break;
  }
  return 0;
}

WEAK int memcmp(const void *a, const void *b, size_t size) { return compare(a, b, size, 0); }
WEAK int strncmp(const char *a, const char *b, size_t most) { return compare(a, b, most, 1); }
WEAK int strcmp(const char *a, const char *b) { return compare(a, b, -1, 1); }

/* A test of a character gives its bit in glibc's table, and not 1. */
const unsigned short **__ctype_b_loc(void);
#define TEST(name, bit) \
  WEAK int name(int c) { return (*__ctype_b_loc())[c] & bit; }
TEST(isblank, 0x1) TEST(iscntrl, 0x2) TEST(ispunct, 0x4) TEST(isalnum, 0x8) TEST(isupper, 0x100)
TEST(islower, 0x200) TEST(isalpha, 0x400) TEST(isxdigit, 0x1000) TEST(isspace, 0x2000)
TEST(isprint, 0x4000) TEST(isgraph, 0x8000)

typedef int Order(const void *, const void *);
typedef int OrderWith(const void *, const void *, void *);
void qsort_r(void *items, size_t count, size_t size, OrderWith *order, void *with);

static int in_order(const void *a, const void *b, void *order) { return ((Order *)order)(a, b); }

WEAK void qsort(void *items, size_t count, size_t size, Order *order) {
  qsort_r(items, count, size, in_order, (void *)order);
  for (char *item = items; count > 1; count--, item += size)
    if (!order(item, item + size))
      butfor_doubt(memcmp(item, item + size, size), "it sorts items that tie, in no fixed order");
}

/* The compiler's own functions set errno to WASI's numbers for ERANGE and EINVAL. */
_Thread_local int errno;
int *__errno_location(void) {
  errno = errno == 68 ? 34 : errno == 28 ? 22 : errno;
  return &errno;
}
int *___errno_location(void) { return __errno_location(); } /* as musl calls it */

/* printf and strtod compare long doubles. clang expects an int of these, and Zig's give a long. */
static int order_of(long double x, long double y, int if_nan) {
  union { long double number; __int128 bits; } a = {x}, b = {y};
  const __int128 sizes = ~(unsigned __int128)0 >> 1, infinity = (__int128)0x7fff << 112;
  if ((a.bits & sizes) > infinity || (b.bits & sizes) > infinity) return if_nan;
  if (a.bits < 0) a.bits = -(a.bits & sizes);
  if (b.bits < 0) b.bits = -(b.bits & sizes);
  return (a.bits > b.bits) - (a.bits < b.bits);
}
#define COMPARISON(name, if_nan) \
  int name(long double x, long double y) { return order_of(x, y, if_nan); }
COMPARISON(__eqtf2, 1) COMPARISON(__netf2, 1) COMPARISON(__lttf2, 1) COMPARISON(__letf2, 1)
COMPARISON(__gttf2, -1) COMPARISON(__getf2, -1)
int __unordtf2(long double x, long double y) { return order_of(x, y, 2) == 2; }

/* Only strtod gets here, with a power of two. Zig's own is not valid code, for that reason. */
long double truncl(long double x);
WEAK long double fmodl(long double x, long double y) { return x - truncl(x / y) * y; }

/* Output goes nowhere. */
static char streams[3];
WEAK void *stdin = streams, *stdout = streams + 1, *stderr = streams + 2;
WEAK int printf(const char *format, ...) { return 0; }
WEAK int fprintf(void *stream, const char *format, ...) { return 0; }
WEAK int vprintf(const char *format, void *arguments) { return 0; }
WEAK int vfprintf(void *stream, const char *format, void *arguments) { return 0; }
WEAK int puts(const char *text) { return 0; }
WEAK int fputs(const char *text, void *stream) { return 0; }
WEAK int putchar(int c) { return c; }
WEAK int putc(int c, void *stream) { return c; }
WEAK int fputc(int c, void *stream) { return c; }
WEAK size_t fwrite(const void *items, size_t size, size_t count, void *stream) { return count; }
WEAK int fflush(void *stream) { return 0; }
WEAK void perror(const char *text) {}

/* There is one locale, "C", one thread, and no end of the program. */
static struct { void *categories[13]; const void *classes, *lower, *upper; } c_locale;
const int **__ctype_tolower_loc(void), **__ctype_toupper_loc(void);

WEAK void *newlocale(int categories, const char *name, void *base) {
  butfor_doubt(strcmp(name, "C"), "it uses a locale");
  c_locale.classes = *__ctype_b_loc();
  c_locale.lower = *__ctype_tolower_loc();
  c_locale.upper = *__ctype_toupper_loc();
  return &c_locale;
}
WEAK void *uselocale(void *locale) { return &c_locale; }
WEAK void freelocale(void *locale) {}
WEAK size_t __ctype_get_mb_cur_max(void) { return 1; }
WEAK int mbtowc(void *wide, const char *text, size_t most) {
  butfor_doubt(text != 0, "it uses a locale");
  return 0;
}
WEAK int __lockfile(void *stream) { return 0; }
WEAK void __unlockfile(void *stream) {}
WEAK void __stdio_exit_needed(void) {}
WEAK int __cxa_uncaught_exceptions(void) { return 0; }
WEAK int atexit(void (*function)(void)) { return 0; }
WEAK int __cxa_atexit(void (*function)(void *), void *argument, void *module) { return 0; }

/* Libraries differ in the last bit of these, so the host calls this machine's own. */
#define FROM_HOST(type, name, parameters, ...) \
  type butfor_host_##name parameters;          \
  WEAK type name parameters { return butfor_host_##name(__VA_ARGS__); }
#define OF_1(name) FROM_HOST(double, name, (double x), x) FROM_HOST(float, name##f, (float x), x)
#define OF_2(name) \
  FROM_HOST(double, name, (double x, double y), x, y) FROM_HOST(float, name##f, (float x, float y), x, y)
HOST_FUNCTIONS
