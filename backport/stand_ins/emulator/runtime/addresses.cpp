// Launches a kernel that is known only by its address, as `cudaLaunchKernel` does.
#include <mutex>
#include <unordered_map>

#include "state.h"

namespace emulator {
namespace {

std::mutex lock;
std::unordered_map<const void*, Launch> launches;

Launch launch_of(const void* kernel) {
  const std::lock_guard<std::mutex> held(lock);
  return launches[kernel];
}

}  // namespace

void remember_kernel(const void* kernel, Launch launch) {
  const std::lock_guard<std::mutex> held(lock);
  launches[kernel] = launch;
}

void launch_by_address(const void* kernel, const Configuration& configuration, void** arguments) {
  const Launch launch = launch_of(kernel);
  if (!launch) unsupported("cudaLaunchKernel with an address that was not cast from a kernel's name");
  launch(kernel, configuration, arguments);
}

}  // namespace emulator
