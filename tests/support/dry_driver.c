// A CUDA driver that runs nothing, and counts what it is asked for. Device memory is host memory.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

extern char _Py_NoneStruct;
extern void Py_IncRef(void*);

long launches, waits, copies, launches_on[2];
static int device;

void* none(void) { Py_IncRef(&_Py_NoneStruct); return &_Py_NoneStruct; }
long zero(void) { return 0; }
long one(void) { return 1; }
long two(void) { return 2; }
long version(void) { return 13000; }
long major(void) { return 13; }
int get_device(void) { return device; }
void* set_device(int index) { device = index; return none(); }
void* launch(void) { launches++; launches_on[device]++; return none(); }
void* synchronize(void) { waits++; return none(); }
void* allocate(size_t n) { return (void*)(((uintptr_t)calloc(n + 512, 1) + 511) & ~511UL); }
void* fill(void* to, int byte, size_t n) { memset(to, byte, n); return launch(); }
void* copy(void* to, void* from, size_t n) { copies++; memmove(to, from, n); return none(); }

int attribute(int which) {
  enum { WARP = 10, PROCESSORS = 16, MAJOR = 75, MINOR = 76 };
  return which == WARP ? 32 : which == PROCESSORS ? 132 : which == MAJOR ? 9 : which == MINOR ? 0 : 1024;
}
