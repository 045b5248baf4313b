#include "metrics/cpu/budget.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <mutex>
#include <utility>

#include "absl/strings/str_format.h"
#include "metrics/control_groups.h"
#include "metrics/status_macros.h"

namespace recmeter::cpu {
namespace {

int64_t MeasureMachine() {
  int64_t limit = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  for (const auto& group : ControlGroupFolders("memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (int64_t bytes = 0; std::ifstream(group / file) >> bytes) limit = std::min(limit, bytes);
    }
  }
  return limit;
}

struct Budget {
  std::atomic<int64_t> bytes = MachineBytes();
  std::atomic<int64_t> promised = 0;
  std::mutex mu;  // Guards the reason.
  std::string reason;

  void Set(int64_t limit, std::string why) {
    const std::lock_guard lock(mu);
    bytes = limit;
    reason = std::move(why);
  }
};

Budget& TheBudget() {
  static Budget& budget = *new Budget;  // Threads may give memory back while the process exits.
  return budget;
}

}  // namespace

int64_t MachineBytes() {
  static const int64_t bytes = MeasureMachine();
  return bytes;
}

int64_t BudgetBytes() { return TheBudget().bytes; }
int64_t PromisedBytes() { return TheBudget().promised; }
int64_t UnpromisedBytes() { return std::max<int64_t>(BudgetBytes() - PromisedBytes(), 0); }

absl::Status Shortage(int64_t needed_bytes, int64_t free_bytes) {
  const std::lock_guard lock(TheBudget().mu);
  return absl::ResourceExhaustedError(absl::StrFormat("%d bytes of memory are needed and %d are free%s", needed_bytes,
                                                      std::max<int64_t>(free_bytes, 0), TheBudget().reason));
}

absl::Status Promise(int64_t bytes) {
  int64_t promised = PromisedBytes();
  do {
    if (bytes > 0 && bytes > BudgetBytes() - promised) return Shortage(bytes, BudgetBytes() - promised);
  } while (!TheBudget().promised.compare_exchange_weak(promised, promised + bytes));
  return absl::OkStatus();
}

void Unpromise(int64_t bytes) { TheBudget().promised -= bytes; }

BudgetLimit::BudgetLimit(int64_t bytes, std::string reason) {
  if (bytes < MachineBytes()) TheBudget().Set(bytes, std::move(reason));
}

BudgetLimit::~BudgetLimit() { TheBudget().Set(MachineBytes(), ""); }

absl::Status Charge::Resize(int64_t bytes) {
  RECMETER_RETURN_IF_ERROR(Promise(bytes - bytes_));
  bytes_ = bytes;
  return absl::OkStatus();
}

void Charge::Force(int64_t bytes) {
  if (bytes != bytes_) Unpromise(std::exchange(bytes_, bytes) - bytes);
}

absl::Status OverdraftGuard::Check(int64_t bytes) {
  const int64_t overdraft = PromisedBytes() - BudgetBytes();
  if (bytes > covered_bytes_ && overdraft > 0) return Shortage(overdraft, 0);
  covered_bytes_ = bytes;
  return absl::OkStatus();
}

}  // namespace recmeter::cpu
