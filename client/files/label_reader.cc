#include "client/files/label_reader.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/core/trainer/text.h"
#include "client/files/cells.h"
#include "client/files/column_roles.h"
#include "client/files/errors.h"

namespace recmeter::client {
namespace {

constexpr size_t kMostNegatives = 21;  // One more than a message lists.
constexpr double kIgnoreIndex = -100;

bool SameLabel(std::string_view a, std::string_view b) {
  return absl::EqualsIgnoreCase({a.data(), a.size()}, {b.data(), b.size()});
}

}  // namespace

LabelReader::LabelReader(std::string task, std::string positive)
    : task_(std::move(task)), positive_(std::move(positive)), number_(FiniteNumber(positive_)) {}

double LabelReader::ReadText(std::string_view cell) {
  if (SameLabel(cell, positive_)) {
    occurred_ = true;
    return 1;
  }
  if (SaysMissing(cell)) {
    if (!cell.empty() && doubtful_rows_++ == 0) doubtful_label_ = cell;
    return std::numeric_limits<double>::quiet_NaN();
  }
  MeetNegative(cell);
  return 0;
}

void LabelReader::MeetNumber(double label) {
  if (label == number_) {
    occurred_ = true;
  } else if (!std::isnan(label) && label != kIgnoreIndex && std::exchange(latest_negative_, label) != label) {
    MeetNegative(absl::StrCat(label));
  }
}

absl::Status LabelReader::CheckOccurred() const {
  if (occurred_ || negatives_.size() < 2) return absl::OkStatus();
  return Refusal("%s; give --positive-label [TASK=]LABEL one of its labels: %s", NeverOccurs(), Listed(negatives_));
}

void LabelReader::AddNotes(std::vector<std::string>& notes) const {
  if (!occurred_) notes.push_back(NeverOccurs());
  if (negatives_.size() > (occurred_ ? 1 : 0)) {
    notes.push_back(absl::StrFormat("counted %s as negative in task %s", Listed(negatives_), Quoted(task_)));
  }
  if (doubtful_rows_ > 0) {
    notes.push_back(
        absl::StrFormat("took a label such as %s for a missing one in %s of task %s; if it is a class, "
                        "rename it",
                        Quoted(doubtful_label_), Counted(doubtful_rows_, "row"), Quoted(task_)));
  }
}

void LabelReader::MeetNegative(std::string_view label) {
  const auto same = [&](const std::string& known) { return SameLabel(known, label); };
  if (negatives_.size() < kMostNegatives && std::ranges::none_of(negatives_, same)) negatives_.emplace_back(label);
}

std::string LabelReader::NeverOccurs() const {
  return absl::StrFormat("the positive label %s never occurs in task %s", Quoted(positive_), Quoted(task_));
}

}  // namespace recmeter::client
