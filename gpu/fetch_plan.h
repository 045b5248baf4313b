#pragma once

// Whether, and with which copies, the device takes rows from page-locked memory itself.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "gpu/runtime/layout.h"
#include "metrics/batch.h"
#include "metrics/plan.h"

namespace recmeter::gpu {

// The driver gives a much shorter copy to the engine that runs kernels, where it waits for other processes' turns. The
// host also stages that little sooner than the device can fetch it.
inline constexpr size_t kLeastCopyBytes = size_t{48} << 10;

// Some rows of a batch that has passed CheckShape, and the place of the first among a replay's rows.
struct BatchPart {
  const BatchView& batch;
  int64_t first_row;
  uint32_t rows;
  uint32_t place;
};

struct Fetch {
  struct Copy {
    std::span<const std::byte> from;
    std::byte* to;
  };

  std::vector<Copy> copies;
  std::vector<FetchedColumn> columns;  // They point at where the copies put them.
  size_t landed_bytes = 0;             // How much of the landing that takes.
};

// Plans copies from `locked` to the device memory `landing`. Returns nothing if the host has to stage the rows: they
// lie elsewhere, are not aligned, are too few or too many, or need a conversion that only the host has.
std::optional<Fetch> PlanFetch(const Plan& plan, const BatchPart& part, std::span<const std::byte> locked,
                               std::span<std::byte> landing);

}  // namespace recmeter::gpu
