// Checks each read and write of a kernel. gcc reports them, as it would to its thread sanitizer.
#include <link.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "state.h"

namespace emulator {
namespace {

struct Range {
  uintptr_t start, bytes;
  bool has(const void* address) const { return reinterpret_cast<uintptr_t>(address) - start < bytes; }
};

// A kernel's arguments are in the frames that launched it.
constexpr size_t kLaunchersFrames = 1 << 16;

// Only a kernel runs on a fiber. This is much quicker to ask than a thread-local variable.
inline bool is_kernels_access() { return is_threads_stack(__builtin_frame_address(0)); }

// Constants, counters of lines and `__device__` variables are in a loaded library.
bool is_in_a_library(const void* address) {
  static std::vector<Range> known;
  const auto has_it = [address](const Range& each) { return each.has(address); };
  if (std::any_of(known.begin(), known.end(), has_it)) return true;
  const auto search = [](dl_phdr_info* library, size_t, void* wanted) {
    for (const auto* part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; ++part) {
      const Range range{library->dlpi_addr + part->p_vaddr, part->p_memsz};
      if (part->p_type == PT_LOAD && range.has(wanted)) {
        known.insert(known.begin(), range);
        return 1;
      }
    }
    return 0;
  };
  return dl_iterate_phdr(search, const_cast<void*>(address));
}

inline Place check(const void* address, size_t bytes, Fault fault) {
  if (--position.steps_left < 0) stop_large_launch();
  if (is_threads_stack(address)) return Place::kElsewhere;
  const Place place = place_of(address, bytes);
  if (place == Place::kMargin) note(fault);
  if (place != Place::kElsewhere) return place;
  const Range frames{reinterpret_cast<uintptr_t>(position.launchers_stack), kLaunchersFrames};
  if (frames.has(address) || is_in_a_library(address)) return place;
  note(fault);
  last_error = cudaErrorIllegalAddress;
  abandon_launch();
}

// Threads here take turns, so `+=` never loses an update as it would on a chip. To see that it
// could, the last plain write to each element is kept, until another element takes its entry.
struct Access {
  const void* address;
  uint64_t launch, block, phase;
  int thread;
};
constexpr size_t kEntries = 1 << 14;
Access last_reads[kEntries], last_writes[kEntries];

inline size_t entry_of(const void* address) {
  const auto number = reinterpret_cast<uintptr_t>(address) / 2;
  return (number ^ number / kEntries * 31) % kEntries;
}

inline Access now(const void* address) {
  return {address, position.launch, position.block, position.phase, position.thread};
}

inline void read(const void* address, size_t bytes) {
  if (!is_kernels_access()) return;
  if (check(address, bytes, kReadOutside) != Place::kElsewhere) last_reads[entry_of(address)] = now(address);
}

inline void write(const void* address, size_t bytes) {
  if (!is_kernels_access()) return;
  const Place place = check(address, bytes, kWriteOutside);
  if (place != Place::kGlobal && place != Place::kShared) return;
  const Access& read = last_reads[entry_of(address)];
  Access& written = last_writes[entry_of(address)];
  const bool is_update =
      read.address == address && read.phase == position.phase && read.thread == position.thread;
  if (is_update && written.address == address && written.launch == position.launch) {
    const bool by_other_block = place == Place::kGlobal && written.block != position.block;
    const bool by_other_thread = written.phase == position.phase && written.thread != position.thread;
    if (by_other_block || by_other_thread) note(kLostUpdate);
  }
  written = now(address);
}

}  // namespace

void store_atomically(void* to, const void* from, size_t bytes) {
  if (is_kernels_access()) check(to, bytes, kWriteOutside);
  std::memcpy(to, from, bytes);
}

}  // namespace emulator

#define ACCESSES(bytes)                                                              \
  void __tsan_read##bytes(void* address) { emulator::read(address, bytes); }         \
  void __tsan_write##bytes(void* address) { emulator::write(address, bytes); }       \
  void __tsan_unaligned_read##bytes(void* address) { emulator::read(address, bytes); } \
  void __tsan_unaligned_write##bytes(void* address) { emulator::write(address, bytes); }

// The host's code in the same files has its atomics replaced too.
#define UPDATE(bits, name, builtin)                                                   \
  uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* to, uint##bits##_t value, int) { \
    return __atomic_##builtin(to, value, __ATOMIC_SEQ_CST);                           \
  }
#define COMPARE(bits, name)                                                           \
  int __tsan_atomic##bits##_##name(uint##bits##_t* to, uint##bits##_t* expected,      \
                                   uint##bits##_t value, int, int) {                  \
    return __atomic_compare_exchange_n(to, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
  }
#define ATOMICS(bits)                                                                 \
  uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t* from, int) {              \
    return __atomic_load_n(from, __ATOMIC_SEQ_CST);                                   \
  }                                                                                   \
  UPDATE(bits, store, exchange_n)                                                     \
  UPDATE(bits, exchange, exchange_n)                                                  \
  UPDATE(bits, fetch_add, fetch_add)                                                  \
  UPDATE(bits, fetch_sub, fetch_sub)                                                  \
  UPDATE(bits, fetch_and, fetch_and)                                                  \
  UPDATE(bits, fetch_or, fetch_or)                                                    \
  UPDATE(bits, fetch_xor, fetch_xor)                                                  \
  COMPARE(bits, compare_exchange_strong)                                              \
  COMPARE(bits, compare_exchange_weak)

extern "C" {
ACCESSES(1)
ACCESSES(2)
ACCESSES(4)
ACCESSES(8)
ACCESSES(16)
ATOMICS(8)
ATOMICS(16)
ATOMICS(32)
ATOMICS(64)
void __tsan_read_range(void* address, size_t bytes) { emulator::read(address, bytes); }
void __tsan_write_range(void* address, size_t bytes) { emulator::write(address, bytes); }
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int) {}
void __tsan_vptr_update(void**, void*) {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_init() {}
}
