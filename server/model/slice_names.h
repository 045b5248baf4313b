#pragma once

// The names that writers give the values of a run's segment column.

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace recmeter::server {

inline constexpr size_t kMaxSliceNames = 4096;

struct SliceName {
  int64_t value = 0;
  std::string name;
};

// Cheap to copy. A copy does not see what is added later.
class SliceNames {
 public:
  // Returns those that it took: a value keeps its first name, and there is room for kMaxSegmentNames.
  std::vector<SliceName> Add(const std::vector<SliceName>& offered);

  // Empty for a value without one.
  std::string Of(int64_t value) const;

  std::vector<SliceName> All() const;

 private:
  using Map = std::map<int64_t, std::string>;

  std::shared_ptr<const Map> names_ = std::make_shared<Map>();
};

}  // namespace recmeter::server
