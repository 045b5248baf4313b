#include "gpu/lifetime_transfer.h"

#include <algorithm>
#include <vector>

#include "gpu/kernels/kernels.h"
#include "gpu/runtime/copy.h"
#include "metrics/sharing.h"

namespace recmeter::gpu {

absl::StatusOr<size_t> LifetimeScratchBytes() {
  Carver carver;
  RECMETER_RETURN_IF_ERROR(CarvePackedHistogram(carver).status());
  return carver.bytes();
}

absl::StatusOr<TaskLifetime> WaitSaveLifetime(DeviceContext& context, const TaskView& task) {
  cudaStream_t stream = context.stream();
  TaskTotals totals{};
  RECMETER_RETURN_IF_ERROR(WaitCopy(&totals, &task.state->totals, 1, stream));
  TaskLifetime lifetime = {
      .sums = totals.lifetime, .invalid_rows = totals.invalid_rows, .census = totals.lifetime_census};
  if (task.bucket_mass == nullptr) return lifetime;

  Carver carver(context.scratch().data());
  RECMETER_ASSIGN_OR_RETURN(const PackedHistogram packed, CarvePackedHistogram(carver));
  RECMETER_RETURN_IF_ERROR(EnqueuePackHistogram(task, packed, stream));
  uint32_t count = 0;
  RECMETER_RETURN_IF_ERROR(WaitCopy(&count, packed.count, 1, stream));
  lifetime.buckets.resize(count);
  RECMETER_RETURN_IF_ERROR(WaitCopy(lifetime.buckets.data(), packed.buckets, count, stream));
  return lifetime;
}

absl::Status EnqueueRestoreLifetime(DeviceContext& context, const TaskView& task, const TaskLifetime& lifetime) {
  cudaStream_t stream = context.stream();
  RECMETER_RETURN_IF_ERROR(EnqueueCopy(&task.state->totals.lifetime, &lifetime.sums, 1, stream));
  RECMETER_RETURN_IF_ERROR(EnqueueCopy(&task.state->totals.invalid_rows, &lifetime.invalid_rows, 1, stream));
  RECMETER_RETURN_IF_ERROR(EnqueueCopy(&task.state->totals.lifetime_census, &lifetime.census, 1, stream));
  if (task.bucket_mass == nullptr) return absl::OkStatus();

  Carver carver(context.scratch().data());
  RECMETER_ASSIGN_OR_RETURN(const PackedHistogram packed, CarvePackedHistogram(carver));
  const auto count = static_cast<uint32_t>(lifetime.buckets.size());
  RECMETER_RETURN_IF_ERROR(EnqueueCopy(packed.buckets, lifetime.buckets.data(), count, stream));
  return EnqueueUnpackHistogram(task, packed.buckets, count, stream);
}

absl::Status WaitTransfer(Archive& archive, std::span<const std::span<std::byte>> parts, cudaStream_t stream) {
  constexpr size_t kPieceBytes = size_t{4} << 20;
  std::vector<std::byte> piece;
  for (std::span<std::byte> left : parts) {
    for (; !left.empty() && archive.status().ok(); left = left.subspan(piece.size())) {
      piece.resize(std::min(left.size(), kPieceBytes));
      if (archive.saving()) RECMETER_RETURN_IF_ERROR(WaitCopy(piece.data(), left.data(), piece.size(), stream));
      Aside([&] { archive.Bytes(piece); });
      if (!archive.saving()) RECMETER_RETURN_IF_ERROR(WaitCopy(left.data(), piece.data(), piece.size(), stream));
    }
  }
  return absl::OkStatus();
}

}  // namespace recmeter::gpu
