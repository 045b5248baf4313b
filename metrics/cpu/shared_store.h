#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "absl/status/status.h"
#include "metrics/cpu/row_store.h"
#include "metrics/plan.h"
#include "metrics/sharing.h"

namespace recmeter::cpu {

// What the windows and evaluations of an engine know of each other.
struct Neighbourhood {
  int threads;
  int windows = 0;
};

// A RowStore whose long work is done aside.
class SharedStore {
 public:
  SharedStore(const Plan& plan, Neighbourhood& neighbourhood)
      : neighbourhood_(neighbourhood),
        own_windows_(plan.is_evaluation ? 0 : 1),
        columns_(std::ssize(plan.tasks) + std::ssize(plan.accumulators)),
        store_(std::in_place, plan, neighbourhood.threads) {
    neighbourhood_.windows += own_windows_;
  }

  ~SharedStore() {
    Pass(store_->Rows(), [&] { store_.reset(); });
    neighbourhood_.windows -= own_windows_;
  }

  RowStore* operator->() { return &*store_; }
  int threads() const { return threads_; }

  // Does `work`, which takes about as long as a pass over `rows` rows.
  template <typename Work>
  std::invoke_result_t<Work> Pass(int64_t rows, const Work& work) {
    // A few hundred microseconds.
    constexpr int64_t kLongValues = 32'768;
    // The other runs' round trips go through several threads, which must find a core each.
    const int all = neighbourhood_.threads;
    const int left_to_others = neighbourhood_.windows > own_windows_ ? std::clamp(all / 4, 1, 4) : 0;
    threads_ = std::max(all - left_to_others, 1);
    store_->SetThreads(threads_);
    return (rows + kBlockRows) * columns_ < kLongValues ? work() : Aside(work);
  }

  // The same for a pass over the rows that it holds.
  template <typename Work>
  std::invoke_result_t<Work> Pass(const Work& work) {
    return Pass(store_->Rows(), work);
  }

  // Makes the capacity at least `needed`, and at most `limit`.
  absl::Status Grow(int64_t needed, int64_t limit) {
    if (needed <= store_->Capacity()) return absl::OkStatus();
    return Pass([&] {
      // Growing ahead makes growth rare, but is no reason to refuse rows that fit.
      const int64_t ahead = std::min(limit, store_->Capacity() + store_->Capacity() / 2);
      return ahead > needed && store_->Grow(ahead).ok() ? absl::OkStatus() : store_->Grow(needed);
    });
  }

 private:
  Neighbourhood& neighbourhood_;
  const int own_windows_;
  const int64_t columns_;
  int threads_ = 1;
  std::optional<RowStore> store_;
};

}  // namespace recmeter::cpu
