#include "metrics/cpu/pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "absl/strings/str_format.h"
#include "metrics/carver.h"
#include "metrics/cpu/budget.h"
#include "metrics/status_macros.h"

namespace recmeter::cpu {
namespace {

constexpr int64_t kHugePageBytes = 2 << 20;

// Linux allows a process 65,530 mappings by default, which runs of thousands of tasks would soon use up.
bool IsOnHeap(int64_t bytes) { return bytes <= 256 << 10; }

void* AllocateZeros(int64_t bytes) {
  constexpr int64_t kAlignment = 256;
  const int64_t padded = DivideUp(bytes, kAlignment) * kAlignment;
  void* const data = std::aligned_alloc(kAlignment, padded);
  return data == nullptr ? nullptr : std::memset(data, 0, padded);
}

}  // namespace

int64_t GrowthBytes(std::span<const Need> needs) {
  int64_t extra = 0;
  for (const Need& need : needs) extra += need.pages->Charged(std::max<int64_t>(0, need.bytes - need.pages->bytes_));
  return extra;
}

absl::Status GrowAll(std::span<const Need> needs) {
  const int64_t extra = GrowthBytes(needs);
  RECMETER_RETURN_IF_ERROR(Promise(extra));
  std::vector<Need> undo;
  int64_t unmapped = extra;
  for (const Need& need : needs) {
    const int64_t before = need.pages->bytes_;
    if (need.bytes <= before) continue;
    if (!need.pages->Remap(need.bytes)) {
      Unpromise(unmapped);
      for (const Need& grown : undo) grown.pages->ShrinkTo(grown.bytes);
      return absl::ResourceExhaustedError(
          absl::StrFormat("%d bytes of memory are needed and the system refused them", extra));
    }
    undo.push_back({need.pages, before});
    unmapped -= need.pages->Charged(need.bytes - before);
  }
  return absl::OkStatus();
}

void Pages::ShrinkTo(int64_t bytes) {
  const int64_t freed = bytes_ - bytes;
  if (freed > 0 && Remap(bytes)) Unpromise(Charged(freed));
}

bool Pages::Remap(int64_t bytes) {
  const bool stays_mapped = !IsOnHeap(bytes) && !IsOnHeap(bytes_);
  void* data = nullptr;
  if (bytes > 0) {
    data = IsOnHeap(bytes) ? AllocateZeros(bytes) : Map(stays_mapped ? data_ : nullptr, bytes);
    if (data == nullptr) return false;
  }
  if (!stays_mapped && data_ != nullptr) {
    if (data != nullptr) std::memcpy(data, data_, std::min(bytes, bytes_));
    IsOnHeap(bytes_) ? std::free(data_) : static_cast<void>(munmap(data_, bytes_));
  }
  data_ = data;
  bytes_ = bytes;
  return true;
}

void* Pages::Map(void* data, int64_t bytes) const {
  // Linux aligns a mapping for huge pages only if its size is a multiple of theirs, and a move that loses the
  // alignment splits them. So a mapping grows to such a size, and is then cut back in place.
  const int64_t padded =
      bytes > std::max(bytes_, kHugePageBytes) ? DivideUp(bytes, kHugePageBytes) * kHugePageBytes : bytes;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (use_ == Use::kOnDemand ? MAP_NORESERVE : 0);
  data = data == nullptr ? mmap(nullptr, padded, PROT_READ | PROT_WRITE, flags, -1, 0)
                         : mremap(data, bytes_, padded, MREMAP_MAYMOVE);
  if (data == MAP_FAILED) return nullptr;
  if (padded > bytes) mremap(data, padded, bytes, 0);  // A failure would waste only address space.
  // Huge pages spare a sort most of its page faults and TLB misses, but would fill the gaps of a sparse table.
  madvise(data, bytes, use_ == Use::kDense ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  return data;
}

}  // namespace recmeter::cpu
