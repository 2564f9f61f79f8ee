// Runs a grid, one block at a time. A thread runs until it ends or waits for others.
//
// A fiber runs thread after thread, and only a thread that waits keeps one to itself. Fibers come
// from the C library: makecontext starts one, and _longjmp switches without a system call.
#undef _FORTIFY_SOURCE  // It refuses a jump to another stack.
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include "state.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace emulator {

Controls emulator_controls{0, 0, INT64_MAX};
Position position;
cudaError_t last_error;
size_t shared_bytes_limit = kUsualSharedBytes;

namespace {

constexpr size_t kStackBytes = 1 << 19, kAllStacks = kStackBytes * kMostThreads;
// Reads, writes and threads. Unlike a time limit, this stops the same launches on every machine.
constexpr int64_t kMostSteps = 400'000'000;
constexpr int kStepsOfASwitch = 4, kStepsOfALaunch = 20'000;

struct Fiber {
  jmp_buf place;
  char* stack;
  bool is_started;
};

enum State { kNew, kReady, kAtWarp, kAtBarrier, kEnded };

struct Thread {
  State state;
  Fiber* fiber;
  unsigned mask;
  int line;
  uint64_t value;
};

char* const stacks = static_cast<char*>(mmap(nullptr, kAllStacks, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
Fiber fibers[kMostThreads];
std::vector<Fiber*> idle;
Fiber* running;
jmp_buf scheduler, launch_start;

Thread threads[kMostThreads];
Meeting meetings[kMostThreads / kLanes];
int thread_count, started_count, arrived_count, vote_count;
void (*kernel)(void*);
void* kernel_arguments;
bool is_unsupported;
thread_local bool is_in_kernel;

int in_order(int turn) { return emulator_controls.is_reversed ? thread_count - 1 - turn : turn; }

uint3 index_in(const dim3& size, uint64_t number) {
  return {unsigned(number % size.x), unsigned(number / size.x % size.y), unsigned(number / size.x / size.y)};
}

void become(int thread) {
  position.thread = thread;
  threadIdx = index_in(blockDim, thread);
  if ((position.steps_left -= kStepsOfASwitch) < 0) stop_large_launch();
}

__attribute__((noinline)) void leave_fiber() {
  if (!_setjmp(running->place)) _longjmp(scheduler, 1);
}

void work() {
  for (;;) {
    while (started_count < thread_count) {
      become(in_order(started_count++));
      threads[position.thread].fiber = running;
      try {
        kernel(kernel_arguments);
      } catch (const std::exception&) {
        is_unsupported = true;
      }
      if (is_unsupported) unsupported("a kernel that throws an exception");
      threads[position.thread].state = kEnded;
    }
    idle.push_back(running);
    leave_fiber();
  }
}

__attribute__((noinline)) void enter(Fiber* fiber) {
  running = fiber;
  if (_setjmp(scheduler)) return;
  if (fiber->is_started) _longjmp(fiber->place, 1);
  fiber->is_started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {};
  context.uc_stack.ss_sp = fiber->stack;
  // Stacks that all began at a multiple of their size would share few lines of the cache.
  context.uc_stack.ss_size = kStackBytes - (fiber - fibers) % 64 * 448;
  makecontext(&context, work, 0);
  setcontext(&context);
}

void reset_fibers() {
  if (stacks == MAP_FAILED) throw std::bad_alloc();
  idle.clear();
  for (int each = kMostThreads - 1; each >= 0; --each) {
    fibers[each].stack = stacks + each * kStackBytes;
    fibers[each].is_started = false;
    idle.push_back(&fibers[each]);
  }
}

// Without `patiently`, lanes go on although others of their mask wait at a barrier.
bool release_warps(bool patiently) {
  bool has_released = false;
  for (int first = 0; first < thread_count; first += kLanes) {
    Thread* const lanes = threads + first;
    const int count = std::min(kLanes, thread_count - first);
    unsigned at_barrier = 0, waiting = 0, going = 0;
    for (int each = 0; each < count; ++each) {
      at_barrier |= unsigned(lanes[each].state == kAtBarrier) << each;
      waiting |= unsigned(lanes[each].state == kAtWarp) << each;
    }
    // The narrowest mask goes first: its lanes may be on their way to a wider meeting.
    unsigned narrowest = ~0u;
    for (int each = 0; each < count; ++each) {
      const unsigned mask = lanes[each].mask;
      if (!(waiting >> each & 1) || (patiently && mask & at_barrier)) continue;
      if (!going || __builtin_popcount(mask) < __builtin_popcount(narrowest)) narrowest = mask, going = 0;
      if (mask == narrowest) going |= 1u << each;
    }
    Meeting& meeting = meetings[first / kLanes];
    meeting.present = going;
    for (int each = 0; each < count; ++each) {
      if (going >> each & 1) meeting.values[each] = lanes[each].value, lanes[each].state = kReady;
    }
    has_released |= going != 0;
  }
  return has_released;
}

bool release_barrier() {
  const Thread* first = nullptr;
  arrived_count = vote_count = 0;
  for (Thread* each = threads; each < threads + thread_count; ++each) {
    if (each->state != kAtBarrier) continue;
    if (!first) first = each;
    if (each->line != first->line) note(kMissedBarrier);
    each->state = kReady;
    ++arrived_count;
    vote_count += each->value;
  }
  if (arrived_count && arrived_count < thread_count) note(kMissedBarrier);
  return arrived_count;
}

void run_block() {
  ++position.block, ++position.phase;
  std::fill_n(threads, thread_count, Thread{});
  for (started_count = 0; started_count < thread_count;) {
    Fiber* fiber = idle.back();
    idle.pop_back();
    enter(fiber);
  }
  const auto is_at_warp = [](const Thread& each) { return each.state == kAtWarp; };
  for (;;) {
    if (std::any_of(threads, threads + thread_count, is_at_warp)) {
      if (!release_warps(true)) release_warps(false);
    } else if (!release_barrier()) {
      return;
    }
    ++position.phase;
    for (int turn = 0; turn < thread_count; ++turn) {
      if (threads[in_order(turn)].state != kReady) continue;
      become(in_order(turn));
      enter(threads[position.thread].fiber);
    }
  }
}

bool is_valid(const Configuration& launch) {
  const dim3 &grid = launch.grid, &block = launch.block;
  const auto within = [](unsigned size, unsigned most) { return size >= 1 && size <= most; };
  return within(grid.x, 0x7fffffff) && within(grid.y, 65535) && within(grid.z, 65535) &&
         within(block.x, 1024) && within(block.y, 1024) && within(block.z, 64) &&
         block.x * block.y * block.z <= kMostThreads && launch.shared_bytes <= shared_bytes_limit;
}

void wait(State state, unsigned mask, int line, uint64_t value) {
  threads[position.thread] = {state, running, mask, line, value};
  leave_fiber();
}

[[noreturn]] void throw_unsupported() {
  throw std::runtime_error(std::string("The emulator cannot run ") + emulator_controls.unsupported);
}

}  // namespace

void run_grid(const Configuration& launch, void (*thread)(void*), void* arguments) {
  if (is_in_kernel) unsupported("a launch from a kernel");
  static std::mutex lock;
  const std::lock_guard<std::mutex> held(lock);
  ++emulator_controls.launches;
  if (!is_valid(launch)) {
    note(kInvalidLaunch);
    last_error = cudaErrorInvalidConfiguration;
    return;
  }
  if (idle.size() != kMostThreads) reset_fibers();
  gridDim = launch.grid, blockDim = launch.block;
  thread_count = blockDim.x * blockDim.y * blockDim.z;
  kernel = thread, kernel_arguments = arguments, is_unsupported = false;
  ++position.launch;
  const int64_t steps = std::min(kMostSteps, emulator_controls.steps_left - kStepsOfALaunch);
  position.steps_left = steps;
  position.launchers_stack = static_cast<const char*>(__builtin_frame_address(0));
  is_in_kernel = true;
  if (!_setjmp(launch_start)) {
    const uint64_t blocks = uint64_t{gridDim.x} * gridDim.y * gridDim.z;
    for (uint64_t turn = 0; turn < blocks; ++turn) {
      blockIdx = index_in(gridDim, emulator_controls.is_reversed ? blocks - 1 - turn : turn);
      prepare_shared_memory(launch.shared_bytes);
      run_block();
    }
  }
  is_in_kernel = false;
  emulator_controls.steps_left -= kStepsOfALaunch + steps - position.steps_left;
  if (is_unsupported) throw_unsupported();
}

void abandon_launch() {
  idle.clear();  // So that the next launch starts its fibers anew.
  _longjmp(launch_start, 1);
}

void unsupported(const char* what) {
  std::snprintf(emulator_controls.unsupported, sizeof emulator_controls.unsupported, "%s", what);
  if (!is_in_kernel) throw_unsupported();
  is_unsupported = true;
  abandon_launch();
}

void stop_large_launch() {
  emulator_controls.is_too_large = true;
  unsupported("this much work");
}

bool is_threads_stack(const void* address) {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(stacks) < kAllStacks;
}

int lane() { return position.thread % kLanes; }

const Meeting& meet_warp(unsigned mask, uint64_t value) {
  wait(kAtWarp, mask, 0, value);
  return meetings[position.thread / kLanes];
}

int meet_block(int line, bool vote) {
  wait(kAtBarrier, 0, line, vote);
  return vote_count;
}

int threads_at_barrier() { return arrived_count; }

}  // namespace emulator

// What a file that was left out of the build would have defined.
extern "C" void emulator_left_out() { emulator::unsupported("a file that this pick does not need"); }

// One call's unchecked error must not fail the next.
extern "C" void emulator_forget_error() { emulator::last_error = cudaSuccess; }
