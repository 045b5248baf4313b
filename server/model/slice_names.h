#pragma once

// What a run's slices are called.

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/status.h"
#include "metrics/batch.h"
#include "server/base/limits.h"

namespace recmeter::server {

class RunSchema;

// Of each input, and of each cross.
inline constexpr size_t kMaxSliceNames = 4096;
inline constexpr size_t kMaxSliceColumns = 16;
// The most that a message or a batch can usefully offer.
inline constexpr size_t kMaxOfferedSliceNames = kMaxSliceColumns * kMaxSliceNames;

// The name that a writer gave to a value of an input, or else what a value of a cross is a hash of.
struct SliceName {
  int64_t value = 0;
  std::string name;
  std::string input;           // Or the cross. Empty for a run's `segment_by`.
  std::vector<int64_t> parts;  // The values of the cross's inputs.
};

// Cheap to copy. A copy does not see what is added later.
class SliceNames {
 public:
  struct Learned {
    std::vector<SliceName> names;
    absl::Status fault;  // Of the first name that was left out for being too long, or of no input.
  };

  // Takes the names that a writer offers, and the values of the crosses in `parts`, which fit the schema.
  Learned Learn(const RunSchema& schema, const Limits& limits, std::vector<SliceName> offered,
                std::span<const BatchView> parts);

  // Returns those that it took: a value keeps its first name, and an input or a cross has room for kMaxSliceNames.
  std::vector<SliceName> Add(const std::vector<SliceName>& offered);

  // Such as "country=DE" or "country=DE*device=2". In a run with `segment_by` it is "DE", or empty for a value without
  // a name. `column` is one of the schema's slice columns.
  std::string Of(const RunSchema& schema, size_t column, int64_t value) const;

  std::vector<SliceName> All() const;

 private:
  using Table = std::unordered_map<int64_t, SliceName>;
  using Tables = std::map<std::string, std::shared_ptr<const Table>>;

  const Table& TableOf(const std::string& input) const;
  void ListNewCrosses(const RunSchema& schema, size_t column, std::span<const BatchView> parts,
                      std::vector<SliceName>& found) const;

  std::shared_ptr<const Tables> tables_ = std::make_shared<Tables>();
};

}  // namespace recmeter::server
