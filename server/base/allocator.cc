#include "server/base/allocator.h"

#include <malloc.h>
#include <unistd.h>

#include <condition_variable>
#include <fstream>
#include <mutex>

namespace recmeter::server {

int64_t ResidentBytes() {
  int64_t all_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

void KeepFreedMessageMemory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  // A thread's memory lies in heaps of this size. With less padding, glibc unmaps each one that falls empty.
  constexpr int kHeapBytes = 64 << 20;
  mallopt(M_TOP_PAD, kHeapBytes);
#endif
}

void ReturnFreedMessageMemory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 272 << 10);  // Above the largest of the CPU engine's arrays that lie on the heap.
  mallopt(M_TRIM_THRESHOLD, 2 << 20);
#endif
}

std::jthread StartReturningMemory(std::chrono::milliseconds period) {
  return std::jthread([period](const std::stop_token& stop) {
    std::mutex mu;
    std::condition_variable_any wake;
    std::unique_lock lock(mu);
    while (!wake.wait_for(lock, stop, period, [&] { return stop.stop_requested(); })) {
#ifdef __GLIBC__
      malloc_trim(0);
#endif
    }
  });
}

}  // namespace recmeter::server
