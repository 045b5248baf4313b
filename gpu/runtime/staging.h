#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "gpu/runtime/handles.h"
#include "gpu/runtime/layout.h"
#include "gpu/runtime/memory_pool.h"

namespace recmeter::gpu {

// The way from the host to a runtime's static input buffer: pinned buffers, used in turn. Each holds a ReplayHeader,
// the tiles after it and the FetchedColumns before it. One at a time is open for writing.
class Staging {
 public:
  static constexpr size_t kMaxColumns = 4096;
  // Enough for a full replay whose labels or weights come in 8 bytes.
  static constexpr size_t kLandingBytes = size_t{24} << 20;

  static absl::StatusOr<std::unique_ptr<Staging>> Create(MemoryPool& pool, size_t tile_area_bytes);

  // Gives each buffer device memory for the rows that the device fetches itself, unless it has that already.
  absl::Status WaitAddLandings(MemoryPool& pool, cudaStream_t stream);

  bool has_landings() const { return landings_ != nullptr; }

  // That of the open buffer, which nothing enqueued reads. There must have been a WaitAddLandings.
  std::span<std::byte> landing() const { return {landings_.get() + current_ * kLandingBytes, kLandingBytes}; }

  // Opens the next buffer, once the device has read what it held. If one is still open, its `finish` is called first
  // and must close it.
  absl::StatusOr<ReplayHeader*> WaitOpen(std::function<absl::Status()> finish);

  // Copies the open buffer to the static one, calls `launch` to enqueue the work that reads it, and closes the buffer.
  absl::Status EnqueueAndClose(size_t columns, size_t tile_bytes, const std::function<absl::Status()>& launch,
                               cudaStream_t stream);

  // For `launch`: copies `bytes` bytes, from `offset` on, of each of the first `tiles` tiles of `tile_bytes`.
  absl::Status EnqueueCopyParts(size_t offset, size_t bytes, size_t tiles, size_t tile_bytes,
                                cudaStream_t stream) const;

  // Closes the open buffer unsent.
  void Discard() { finish_ = nullptr; }

  ReplayHeader* static_buffer() const { return HeaderIn(static_buffer_.get()); }

 private:
  struct Buffer {
    PinnedBuffer memory;
    Event read;
  };

  static constexpr size_t kColumnAreaBytes = kMaxColumns * sizeof(FetchedColumn);
  static_assert(kColumnAreaBytes % alignof(ReplayHeader) == 0);

  static ReplayHeader* HeaderIn(std::byte* buffer) {
    return reinterpret_cast<ReplayHeader*>(buffer + kColumnAreaBytes);
  }

  Staging() = default;

  DeviceBuffer static_buffer_;
  DeviceBuffer landings_;
  std::array<Buffer, 3> buffers_;
  size_t current_ = 0;
  std::function<absl::Status()> finish_;
};

}  // namespace recmeter::gpu
