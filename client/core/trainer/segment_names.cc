#include "client/core/trainer/segment_names.h"

#include <unistd.h>

namespace recmeter::client {
namespace {

// In the file, the input and the name follow it.
struct EntryHead {
  int64_t value;
  size_t input_bytes;
  size_t name_bytes;
};

}  // namespace

bool SegmentNames::Add(const std::string& input, int64_t value, std::string_view name) {
  std::unordered_set<int64_t>& values = values_[input];
  if (name.empty() || values.size() == kMostSegmentNames || !values.insert(value).second) return false;
  entries_.push_back({.input = input, .value = value, .name = std::string(name)});
  return true;
}

void SegmentNames::WriteTo(int file) {
  std::string bytes;
  for (size_t i = entries_in_file_; i < entries_.size(); ++i) {
    const auto& [input, value, name] = entries_[i];
    const EntryHead head{.value = value, .input_bytes = input.size(), .name_bytes = name.size()};
    bytes.append(reinterpret_cast<const char*>(&head), sizeof(head)).append(input).append(name);
  }
  if (file < 0 || pwrite(file, bytes.data(), bytes.size(), file_bytes_) != std::ssize(bytes)) return;
  entries_in_file_ = entries_.size();
  file_bytes_ += std::ssize(bytes);
}

void SegmentNames::ReadFrom(int file) {
  constexpr int64_t kHeadBytes = sizeof(EntryHead);
  for (EntryHead head{}; file >= 0 && pread(file, &head, kHeadBytes, file_bytes_) == kHeadBytes;) {
    std::string text(head.input_bytes + head.name_bytes, '\0');
    if (pread(file, text.data(), text.size(), file_bytes_ + kHeadBytes) != std::ssize(text)) return;
    Add(text.substr(0, head.input_bytes), head.value, std::string_view(text).substr(head.input_bytes));
    file_bytes_ += kHeadBytes + std::ssize(text);
  }
}

}  // namespace recmeter::client
