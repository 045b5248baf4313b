#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace recmeter::client {

// The labels of one task for which the user has named the positive one. The daemon applies a number, so only text is
// turned into 1 and 0 here.
class LabelReader {
 public:
  LabelReader(std::string task, std::string positive);

  bool reads_text() const { return !number_; }

  // 1 for the positive label in any letter case, NaN for a missing one, and 0 for any other.
  double ReadText(std::string_view cell);
  // Takes each label unless `reads_text`.
  void MeetNumber(double label);

  // For the end of the file. An error if it tells classes apart and none is the positive one, as after a typo.
  absl::Status CheckOccurred() const;

  void AddNotes(std::vector<std::string>& notes) const;

 private:
  void MeetNegative(std::string_view label);
  std::string NeverOccurs() const;

  std::string task_;
  std::string positive_;
  std::optional<double> number_;
  bool occurred_ = false;
  std::vector<std::string> negatives_;  // The first few that differ.
  std::optional<double> latest_negative_;
  int64_t doubtful_rows_ = 0;  // With a label such as None, which may be a class or a gap.
  std::string doubtful_label_;
};

}  // namespace recmeter::client
