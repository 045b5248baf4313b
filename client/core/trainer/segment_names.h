#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace recmeter::client {

// Of each input. A run remembers no more.
inline constexpr size_t kMostSegmentNames = 4096;

// The first name that a writer has given to each value of the inputs that its run is sliced by.
//
// A trainer shares them with its senders through a file in memory that only grows, so that it never waits for a sender
// and a new one finds them all.
class SegmentNames {
 public:
  struct Entry {
    std::string input;  // Empty for a run's only one.
    int64_t value = 0;
    std::string name;
  };

  // Whether it took the name.
  bool Add(const std::string& input, int64_t value, std::string_view name);
  // It only grows.
  const std::vector<Entry>& entries() const { return entries_; }

  // One process writes the file, and any others read it. Each call goes on where the last one ended, also after an
  // error, and does nothing for a file of -1.
  void WriteTo(int file);
  void ReadFrom(int file);

 private:
  std::vector<Entry> entries_;
  std::map<std::string, std::unordered_set<int64_t>> values_;
  size_t entries_in_file_ = 0;
  int64_t file_bytes_ = 0;
};

}  // namespace recmeter::client
