#pragma once

// The host memory that the process may take for rows, scratch and messages. There is one budget, on which any thread
// may draw: the machine's memory, or its control group's limit or a BudgetLimit if that is lower.

#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace recmeter::cpu {

// The budget without a BudgetLimit, and with it.
int64_t MachineBytes();
int64_t BudgetBytes();

int64_t PromisedBytes();
int64_t UnpromisedBytes();

// RESOURCE_EXHAUSTED, with the bytes needed and free, and the reason for a BudgetLimit.
absl::Status Shortage(int64_t needed_bytes, int64_t free_bytes);

// Takes nothing if that much is not left.
absl::Status Promise(int64_t bytes);
void Unpromise(int64_t bytes);

// Lowers the budget while it lives. There is one at a time.
class BudgetLimit {
 public:
  // `reason` ends the message of each refusal.
  BudgetLimit(int64_t bytes, std::string reason);
  BudgetLimit(const BudgetLimit&) = delete;
  BudgetLimit& operator=(const BudgetLimit&) = delete;
  ~BudgetLimit();
};

// A part of the budget, at first empty, that is given back on destruction.
class Charge {
 public:
  Charge() = default;
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { Force(0); }

  int64_t bytes() const { return bytes_; }

  // Changes nothing if it fails.
  absl::Status Resize(int64_t bytes);

  // For memory that is taken already. It may overdraw the budget.
  void Force(int64_t bytes);

 private:
  int64_t bytes_ = 0;
};

// For memory that is charged after the fact: stops its owner from taking more while the budget is overdrawn.
class OverdraftGuard {
 public:
  // Fails if the owner's `bytes` have grown since it last passed, and the budget does not cover them.
  absl::Status Check(int64_t bytes);

 private:
  int64_t covered_bytes_ = 0;
};

}  // namespace recmeter::cpu
