#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "absl/status/status.h"
#include "metrics/cpu/pages.h"
#include "metrics/cpu/parallel.h"
#include "metrics/passes/executor.h"
#include "metrics/status_macros.h"

namespace recmeter::cpu {

// See passes/executor.h.
class Executor : public Carver {
 public:
  explicit Executor(std::byte* scratch = nullptr, int threads = 1) : Carver(scratch), threads_(threads) {}

  template <typename F>
  void ForEach(uint32_t n, const F& f) const {
    if (measuring()) return;
    ForEachPiece(n, threads_, [&](Piece piece) {
      for (int64_t i = piece.begin; i < piece.end; ++i) f(static_cast<uint32_t>(i));
    });
  }

  template <typename F, typename G>
  void Reduce(uint32_t groups, uint32_t items, const F& f, const G& done) const {
    if (measuring()) return;
    ParallelFor(groups, ThreadsFor(int64_t{groups} * items, threads_), [&](int64_t group) {
      Sums sum{};
      for (uint32_t item = 0; item < items; ++item) sum = sum + f(static_cast<uint32_t>(group), item);
      done(static_cast<uint32_t>(group), sum);
    });
  }

  template <typename F>
  void AddToBins(uint32_t n, const F& f, Sums* bins, uint32_t /*count*/) const {
    for (uint32_t i = 0; !measuring() && i < n; ++i) {
      const auto [bin, terms] = f(i);
      bins[bin] = bins[bin] + terms;
    }
  }

  void Sort(uint64_t* keys, uint32_t* rows, uint32_t n, int bits);
  void RunningSums(const uint64_t* keys, int shift, Mass* values, uint32_t n) const;
  CountedRows SortDown(CountedRows rows, uint32_t n);

 private:
  int threads_;
};

// Runs `pass` twice: to measure it, and then in `scratch`, which grows to suit.
template <typename Pass>
absl::Status RunPass(Pages& scratch, int threads, const Pass& pass) {
  Executor sizer;
  pass(sizer);
  // An executor without memory would only measure again.
  RECMETER_RETURN_IF_ERROR(
      GrowAll(std::array{Need{&scratch, std::max(static_cast<int64_t>(sizer.bytes()), int64_t{1})}}));
  Executor executor(scratch.As<std::byte>(), threads);
  pass(executor);
  return absl::OkStatus();
}

}  // namespace recmeter::cpu
