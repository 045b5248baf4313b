#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "metrics/cpu/pages.h"
#include "metrics/scramble.h"

namespace recmeter::kept {

// Finds the row that has an id, among up to kMaxWindowRows. It takes 11 to 22 bytes a row.
class IdIndex {
 public:
  IdIndex();

  // Makes room for that many rows in all.
  absl::Status Reserve(int64_t rows);

  // Makes a later FindOrAdd of `id` faster.
  void Prefetch(uint64_t id) const { __builtin_prefetch(slots_->As<uint64_t>() + (Hash(id) >> shift_), 1); }

  // The row that has `id`, where `ids` holds those of the rows added so far. If none has, that is `row` from now on.
  uint32_t FindOrAdd(uint64_t id, uint32_t row, const uint64_t* ids);

 private:
  uint64_t Hash(uint64_t id) const { return Scramble(id ^ seed_); }

  // So that no choice of ids is slow.
  const uint64_t seed_;
  // Each is 0, or the leading bits of a hash above 1 more than a row.
  std::unique_ptr<cpu::Pages> slots_ = std::make_unique<cpu::Pages>();
  int64_t count_ = 0;
  int shift_ = 0;
};

}  // namespace recmeter::kept
