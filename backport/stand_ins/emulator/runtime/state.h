// What the parts of the emulator's library share.
#pragma once

#include <emulator/runtime.h>

namespace emulator {

// In the order of FAULTS in backport_cuda/library.py.
enum Fault { kReadOutside, kWriteOutside, kInvalidLaunch, kMissedBarrier, kLostUpdate };

// What Python reads and sets. backport_cuda/library.py has the same fields.
struct Controls {
  uint64_t launches, ops;
  int64_t steps_left;  // For all launches together.
  unsigned faults;
  int fill;
  int is_reversed;
  int is_too_large;
  char unsupported[200];
};
extern "C" Controls emulator_controls;

inline void note(Fault fault) { emulator_controls.faults |= 1u << fault; }

// Where a launch is. Only one runs at a time.
struct Position {
  uint64_t launch;
  uint64_t block;  // Counts over all launches.
  uint64_t phase;  // Counts the blocks and the barriers of all launches.
  int thread;
  int64_t steps_left;
  const char* launchers_stack;
};
extern Position position;

[[noreturn]] void abandon_launch();
[[noreturn]] void stop_large_launch();
bool is_threads_stack(const void* address);

enum class Place { kElsewhere, kGlobal, kShared, kMargin };
Place place_of(const void* address, size_t bytes);
void prepare_shared_memory(size_t dynamic_bytes);

}  // namespace emulator
