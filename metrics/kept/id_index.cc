#include "metrics/kept/id_index.h"

#include <array>
#include <bit>
#include <random>

#include "metrics/plan.h"
#include "metrics/status_macros.h"

namespace recmeter::kept {
namespace {

constexpr uint64_t kSlotRowMask = (uint64_t{1} << 30) - 1;
static_assert(kMaxWindowRows < int64_t{kSlotRowMask});

}  // namespace

IdIndex::IdIndex() : seed_(Scramble(std::random_device()())) {}

absl::Status IdIndex::Reserve(int64_t rows) {
  const auto count = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows + rows / 3 + 2)));
  if (count <= count_) return absl::OkStatus();
  auto grown = std::make_unique<cpu::Pages>();
  RECMETER_RETURN_IF_ERROR(cpu::GrowAll(std::array{cpu::NeedFor<uint64_t>(*grown, count)}));
  const int shift = 64 - std::countr_zero(static_cast<uint64_t>(count));
  // A slot holds the bits that choose its place, so both tables are walked in order.
  auto* const slots = grown->As<uint64_t>();
  for (int64_t i = 0; i < count_; ++i) {
    const uint64_t slot = slots_->As<uint64_t>()[i];
    if (slot == 0) continue;
    uint64_t place = slot >> shift;
    while (slots[place] != 0) place = (place + 1) & (count - 1);
    slots[place] = slot;
  }
  slots_ = std::move(grown);
  count_ = count;
  shift_ = shift;
  return absl::OkStatus();
}

uint32_t IdIndex::FindOrAdd(uint64_t id, uint32_t row, const uint64_t* ids) {
  auto* const slots = slots_->As<uint64_t>();
  const uint64_t tag = Hash(id) & ~kSlotRowMask;
  uint64_t place = tag >> shift_;
  for (; slots[place] != 0; place = (place + 1) & (count_ - 1)) {
    const auto known = static_cast<uint32_t>((slots[place] & kSlotRowMask) - 1);
    if ((slots[place] & ~kSlotRowMask) == tag && ids[known] == id) return known;
  }
  slots[place] = tag | (row + 1);
  return row;
}

}  // namespace recmeter::kept
