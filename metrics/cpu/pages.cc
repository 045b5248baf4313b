#include "metrics/cpu/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <vector>

#include "absl/strings/str_format.h"
#include "metrics/carver.h"
#include "metrics/control_groups.h"

namespace recmeter::cpu {
namespace {

constexpr int64_t kHugePageBytes = 2 << 20;

int64_t MemoryLimit() {
  int64_t limit = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  for (const auto& group : ControlGroupFolders("memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (int64_t bytes = 0; std::ifstream(group / file) >> bytes) limit = std::min(limit, bytes);
    }
  }
  return limit;
}

std::atomic<int64_t>& Budget() {
  static std::atomic<int64_t> bytes = MemoryLimit();
  return bytes;
}

}  // namespace

int64_t UnpromisedBytes() { return Budget(); }

absl::Status GrowAll(std::span<const Need> needs) {
  int64_t extra = 0;
  for (const Need& need : needs) extra += std::max<int64_t>(0, need.bytes - need.pages->bytes_);
  int64_t available = Budget();
  do {
    if (extra > available) {
      return absl::ResourceExhaustedError(
          absl::StrFormat("%d bytes of memory are needed and %d are free", extra, available));
    }
  } while (!Budget().compare_exchange_weak(available, available - extra));

  std::vector<Need> undo;
  int64_t unmapped = extra;
  for (const Need& need : needs) {
    const int64_t before = need.pages->bytes_;
    if (need.bytes <= before) continue;
    if (!need.pages->Remap(need.bytes)) {
      Budget() += unmapped;
      for (const Need& grown : undo) grown.pages->ShrinkTo(grown.bytes);
      return absl::ResourceExhaustedError(
          absl::StrFormat("%d bytes of memory are needed and the system refused them", extra));
    }
    undo.push_back({need.pages, before});
    unmapped -= need.bytes - before;
  }
  return absl::OkStatus();
}

void Pages::ShrinkTo(int64_t bytes) {
  const int64_t freed = bytes_ - bytes;
  if (freed > 0 && Remap(bytes)) Budget() += freed;
}

bool Pages::Remap(int64_t bytes) {
  void* data = nullptr;
  if (bytes == 0) {
    munmap(data_, bytes_);
  } else {
    // Linux aligns a mapping for huge pages only if its size is a multiple of theirs, and a move that loses the
    // alignment splits them. So a mapping grows to such a size, and is then cut back in place.
    const int64_t padded =
        bytes > std::max(bytes_, kHugePageBytes) ? DivideUp(bytes, kHugePageBytes) * kHugePageBytes : bytes;
    data = data_ == nullptr ? mmap(nullptr, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                            : mremap(data_, bytes_, padded, MREMAP_MAYMOVE);
    if (data == MAP_FAILED) return false;
    if (padded > bytes) mremap(data, padded, bytes, 0);  // A failure would waste only address space.
    // Huge pages spare a sort most of its page faults and TLB misses, but would fill the gaps of a sparse table.
    madvise(data, bytes, use_ == Use::kDense ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  }
  data_ = data;
  bytes_ = bytes;
  return true;
}

}  // namespace recmeter::cpu
