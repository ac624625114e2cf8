/* Compiled in the place of the file that holds the entry, so that a static one can be reached. */
#include BUTFOR_SOURCE

void *butfor_entry(void) { return (void *)&BUTFOR_ENTRY; }
void *butfor_object(void) { return 0; }
void *butfor_console(int which) { return 0; }

/* Returns, for each parameter of the entry that the setup names, where its value is. */
void *butfor_setup(void) {
  static void *butfor_given[256];
  BUTFOR_SETUP
  return butfor_given;
}
