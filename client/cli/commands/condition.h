#pragma once

// The conditions of `recmeter check`.

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/report/reading.h"

namespace recmeter::client {

// A value that a condition names.
struct Subject {
  // In full, such as "click.window.auc".
  std::string name;
  Value value;
  // The most by which it can be off.
  double error = 0;
  std::string task;
  // What it covers, if that is not the whole reading's.
  std::shared_ptr<const Reading> part;
};

// Such as "click.window.auc >= 0.72". It is read from its end, so a task's name may hold anything.
class Condition {
 public:
  static absl::StatusOr<Condition> Parse(const std::string& text);

  // At least one: a condition that names no task is about each task that has the value. NOT_FOUND lists what the
  // reading has instead.
  absl::StatusOr<std::vector<Subject>> SubjectsIn(const Reading& reading) const;

  // Whether it is about a comparison with a baseline. Such a value has its metric as the scope, as in "auc.low".
  bool NeedsBaseline() const;

  bool HoldsFor(double number) const;
  // For every number that is at most `error` away.
  bool HoldsAround(double number, double error) const;

  // Such as ">= 0.72".
  std::string Requirement() const;

 private:
  Condition() = default;

  bool ParseName(const std::string& name);

  std::string task_;
  std::string scope_;  // Empty for a count of rows.
  std::string metric_;
  std::string comparison_;
  double bound_ = 0;
};

}  // namespace recmeter::client
