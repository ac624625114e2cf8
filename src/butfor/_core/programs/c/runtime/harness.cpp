// Compiled in the place of the file that holds the entry, so that a static one can be reached.
#include BUTFOR_SOURCE

namespace butfor_harness {

// A method is called on an object that its class makes, if that needs no arguments.
template <class Class, class Method> void *object_for(Method Class::*) {
  if constexpr (__is_constructible(Class)) {
    static Class *object = new Class();
    return object;
  }
  return nullptr;
}
template <class Function> void *object_for(Function *) { return nullptr; }

template <class Class, class Method> void *code_of(Method Class::*method) {
  struct { char *place; int is_virtual; } parts;
  __builtin_memcpy(&parts, &method, sizeof parts);
  if (!(parts.is_virtual & 1)) return parts.place;
  char **object = (char **)object_for(method);
  return object ? *(void **)(*object + (unsigned long)parts.place) : nullptr;
}
template <class Function> void *code_of(Function *function) { return (void *)function; }

}  // namespace butfor_harness

extern "C" void *butfor_entry() { return butfor_harness::code_of(&BUTFOR_ENTRY); }
extern "C" void *butfor_object() { return butfor_harness::object_for(&BUTFOR_ENTRY); }
// Returns, for each parameter of the entry that the setup names, where its value is.
extern "C" void *butfor_setup() {
  static void *butfor_given[256];
  BUTFOR_SETUP
  return butfor_given;
}
extern "C" void *butfor_console(int which) {
#ifdef _LIBCPP_IOSTREAM
  return which == 0 ? &std::cout : which == 1 ? &std::cerr : &std::clog;
#else
  return nullptr;
#endif
}
